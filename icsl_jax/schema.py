"""The one record that training data and predictions share."""

from dataclasses import dataclass, field
from typing import Any

INTENT_SEPARATOR = "#"


def plain(text: str) -> str:
    """The form in which two texts count as the same: without case or extra white space."""
    return " ".join(text.casefold().split())


@dataclass(frozen=True, slots=True)
class Slot:
    """A labelled span. Offsets count code points, and `value` is `text[start:end]`."""

    start: int
    end: int
    label: str
    value: str
    confidence: float | None = None
    opens_inside: bool = False
    """The span came from tags that open it with `I-`, which strict scoring does not accept."""

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = {
            "start": self.start,
            "end": self.end,
            "label": self.label,
            "value": self.value,
        }
        if self.confidence is not None:
            record["confidence"] = self.confidence
        if self.opens_inside:
            record["opens_inside"] = True
        return record


@dataclass(frozen=True, slots=True)
class Utterance:
    """A text with its labels, true or predicted. A label of `None` is not known."""

    text: str
    intent: str | None = None
    slots: tuple[Slot, ...] | None = None
    words: tuple[str, ...] | None = None
    """The split into words that the data came with, if it came with one."""
    confidence: float | None = None
    file: str = field(default="", compare=False, repr=False)
    line: int = field(default=0, compare=False, repr=False)

    @property
    def intents(self) -> tuple[str, ...]:
        """The single intents in `intent`, in their order."""
        return tuple(self.intent.split(INTENT_SEPARATOR)) if self.intent else ()

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    def word_spans(self) -> list[tuple[int, int]]:
        """Where each of `words` lies in the text. Raises `ValueError` if one is not there."""
        spans, end = [], 0
        for word in self.words or ():
            start = self.text.index(word, end)
            end = start + len(word)
            spans.append((start, end))
        return spans

    def to_dict(self) -> dict[str, Any]:
        """The record as it is written in JSON."""
        record: dict[str, Any] = {"text": self.text, "intent": self.intent}
        if self.confidence is not None:
            record["confidence"] = self.confidence
        record["slots"] = None if self.slots is None else [slot.to_dict() for slot in self.slots]
        if self.words is not None:
            record["words"] = list(self.words)
        return record
