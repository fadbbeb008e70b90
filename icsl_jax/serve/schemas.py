"""The JSON of requests and replies, from which FastAPI checks input and writes the OpenAPI."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

MOST_TEXTS = 1_000
MOST_RANKED = 1_000
MOST_ALLOWED = 10_000
LONGEST_TEXT = 10_000
"""Characters."""
Text = Annotated[str, Field(max_length=LONGEST_TEXT, examples=["fly to San Jose"])]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    top_k: int = Field(0, ge=0, le=MOST_RANKED, description="Also rank this many intents.")
    threshold: float | None = Field(
        None, ge=0, le=1, description="The least `in_scope_confidence` to accept.", examples=[None]
    )
    intents: list[str] | None = Field(
        None, max_length=MOST_ALLOWED, description="Allow only these.", examples=[None]
    )


class OneText(_Request):
    text: Text


class ManyTexts(_Request):
    texts: list[Text] = Field(max_length=MOST_TEXTS)


class Slot(BaseModel):
    start: int = Field(description="In code points.")
    end: int
    label: str
    value: str
    canonical: str | None = None
    role: str | None = None
    group: str | None = None
    confidence: float


class Ranked(BaseModel):
    intent: str
    confidence: float


class Record(BaseModel):
    text: str
    intent: str | None
    confidence: float | None = None
    in_scope_confidence: float | None = None
    out_of_scope: bool
    ranking: list[Ranked] | None = None
    slots: list[Slot]


class Labels(BaseModel):
    intents: list[str]
    slots: list[str]


class Health(BaseModel):
    status: str


class Refusal(BaseModel):
    detail: str


class RasaToken(BaseModel):
    token: Any = Field(None, description="In place of the bearer token.")


class RasaMessage(RasaToken):
    text: Text
    message_id: Any = Field(None, description="Ignored, as it is by Rasa.")


class RasaIntent(BaseModel):
    name: str | None
    confidence: float
    full_retrieval_intent_name: str | None = None


class RasaResult(BaseModel):
    text: str
    intent: RasaIntent
    entities: list[dict[str, Any]]
    intent_ranking: list[RasaIntent]
    text_tokens: list[tuple[int, int]] | None = None
    response_selector: dict[str, Any] | None = None


class RasaError(BaseModel):
    version: str
    status: str
    reason: str
    message: str
    code: int
