"""The JSON of requests and replies, from which FastAPI checks input and writes the OpenAPI."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, field_validator

from icsl_jax.data.formats.extra import writable
from icsl_jax.data.formats.trees import DEEPEST
from icsl_jax.data.record import RECORD_KEYS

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


class TextWithFields(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    text: Text
    extra: dict[str, Any] = Field(
        {}, description="Other fields, which a method may read. The reply has them.", examples=[{}]
    )

    @field_validator("extra")
    @classmethod
    def _can_be_sent_back(cls, extra: dict[str, Any]) -> dict[str, Any]:
        if taken := RECORD_KEYS.intersection(extra):
            raise ValueError(f"a field cannot be called {min(taken)}")
        try:
            return writable(extra)  # type: ignore[no-any-return]
        except ValueError:
            raise ValueError(f"a field is over {DEEPEST} deep, or is not Unicode") from None


# Tagged, so that an error is that of the kind which was meant.
_TextOrRecord = Annotated[
    Annotated[Text, Tag("Text")] | Annotated[TextWithFields, Tag("Record")],
    Discriminator(lambda item: "Record" if isinstance(item, dict) else "Text"),
]


class OneText(TextWithFields, _Request):
    pass


class ManyTexts(_Request):
    texts: list[_TextOrRecord] = Field(max_length=MOST_TEXTS)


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
    model_config = ConfigDict(extra="allow")
    text: str
    intent: str | Annotated[list[str], Field(max_length=0)] | None
    confidence: float | None = None
    in_scope_confidence: float | None = None
    out_of_scope: bool
    ranking: list[Ranked] | None = None
    slots: list[Slot]


class Labels(BaseModel):
    intents: list[str]
    slots: list[str]
    may_have_no_intent: bool = Field(False, description="Given only where it is true.")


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
