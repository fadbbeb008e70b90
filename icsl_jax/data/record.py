"""The one record that training data and predictions share."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

INTENT_SEPARATOR = "#"
NO_INTENT = ""
"""The empty set of intents, which JSON spells as `[]`. An intent that is not known is `None`."""
RECORD_KEYS = frozenset(
    {"text", "intent", "slots", "words", "split"}
    | {"confidence", "in_scope_confidence", "out_of_scope", "ranking"}
)
"""The keys that have a meaning in a record, and so cannot name one of its other fields."""
MODEL_TASK = "model_task"
"""The field in which a single-task model's prediction says so, since it still has both labels."""
# Only between two names, so that `C#`, `#1`, `C# basics` and `c#_basics` are each one name.
_BETWEEN_INTENTS = re.compile(r"(?<=\S)(?:#(?=[^\s#_/.,)+-])|\s++#\s++(?=\S))")
_OUT_OF_SCOPE = re.compile(r"oos|out[ _-]?of[ _-]?scope|nlu_fallback", re.IGNORECASE)
_KIND = re.compile(r"(.*?)(?:\|role=(.*?))?(?:\|group=(.*))?", re.DOTALL)


def composed(name: str) -> str:
    """The one Unicode form of a label. A text is never changed, since offsets point into it."""
    return unicodedata.normalize("NFC", name)


def folded(text: str) -> str:
    """Without case or extra white space. What is stored or hashed has this form."""
    return " ".join(text.casefold().split())


def plain(text: str) -> str:
    """The form in which two texts count as the same: folded, and in one Unicode form."""
    return composed(folded(unicodedata.normalize("NFD", text)))


def split_intents(intent: str) -> tuple[str, ...]:
    return tuple(_BETWEEN_INTENTS.split(intent)) if intent else ()


def means_out_of_scope(intent: str | None) -> bool:
    """Whether this is one of the names under which data sets list what fits no intent."""
    return bool(intent and _OUT_OF_SCOPE.fullmatch(intent))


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
    role: str | None = None
    group: str | None = None
    canonical: str | None = None
    """What `value` is a synonym of."""

    @property
    def kind(self) -> str:
        """What is learnt and scored: the label, with its role and group if it has them."""
        role = f"|role={self.role}" if self.role else ""
        return self.label + role + (f"|group={self.group}" if self.group else "")

    @property
    def value_type(self) -> str:
        """`toloc.city_name` and `fromloc.city_name` take the same values."""
        return self.label.rpartition(".")[2]

    @classmethod
    def of_kind(cls, kind: str, text: str, start: int, end: int, **more: Any) -> "Slot":
        label, role, group = _KIND.fullmatch(kind).groups()  # type: ignore[union-attr]
        return cls(start, end, label, text[start:end], role=role, group=group, **more)

    def to_dict(self) -> dict[str, Any]:
        record = {key: getattr(self, key) for key in ("start", "end", "label", "value")}
        for key in ("canonical", "role", "group", "confidence"):
            if (value := getattr(self, key)) is not None:
                record[key] = value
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
    split: str | None = field(default=None, compare=False, repr=False)
    """`train`, `dev` or `test`, where the file or its name says so."""
    out_of_scope: bool | None = None
    ranking: tuple[tuple[str, float], ...] | None = None
    """The likeliest intents with their confidences, when a prediction was asked for them."""
    in_scope_confidence: float | None = None
    """The probability that the text fits one of the intents. `out_of_scope` follows from it."""
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The record's other fields, such as `id` or `domain`. A prediction keeps them."""

    @property
    def intents(self) -> tuple[str, ...]:
        """The single intents in `intent`, in their order."""
        return split_intents(self.intent or "")

    @property
    def is_labelled(self) -> bool:
        """Whether its intents or its slots are known, even if it has none."""
        return self.intent is not None or self.slots is not None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def is_predicted(self) -> bool:
        """Whether its labels are a model's guess, as a confidence shows."""
        slots = (slot.confidence for slot in self.slots or ())
        return any(each is not None for each in (self.confidence, self.in_scope_confidence, *slots))

    def from_model_of(self, task: str) -> "Utterance":
        """As a prediction of a model that has learnt this task."""
        if task == self.extra.get(MODEL_TASK, "joint"):
            return self
        extra = {key: value for key, value in self.extra.items() if key != MODEL_TASK}
        return replace(self, extra=extra if task == "joint" else extra | {MODEL_TASK: task})

    def for_task(self, task: str) -> "Utterance":
        """With the label that a single task does not learn made unknown."""
        if task == "intent":
            return replace(self, slots=None)
        return replace(self, intent=None) if task == "slots" else self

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
        intent: object = [] if self.intent == NO_INTENT else self.intent
        record: dict[str, Any] = {"text": self.text, "intent": intent}
        for key in ("confidence", "in_scope_confidence", "out_of_scope"):
            if (value := getattr(self, key)) is not None:
                record[key] = value
        if self.ranking is not None:
            record["ranking"] = [
                {"intent": intent, "confidence": confidence} for intent, confidence in self.ranking
            ]
        record["slots"] = None if self.slots is None else [slot.to_dict() for slot in self.slots]
        if self.words is not None:
            record["words"] = list(self.words)
        return record | {key: value for key, value in self.extra.items() if key not in RECORD_KEYS}

    def _repr_html_(self) -> str:
        """A notebook draws this: the intent, and then the text with its slots marked."""
        parts = [f"<b>{escape(self.intent or '-')}</b>"]
        if self.confidence is not None:
            parts.append(f" <small>{self.confidence:.2f}</small>")
        if self.out_of_scope:
            parts.append(" <i>out of scope</i>")
        parts.append("&emsp;")
        for text, slot in stretches(self):
            if slot is None:
                parts.append(escape(text))
                continue
            colour = f"hsla({zlib.crc32(slot.kind.encode()) % 360}, 80%, 55%, 0.3)"
            parts.append(
                f'<mark style="background: {colour}; color: '
                f'inherit; padding: 2px 4px; border-radius: 4px">{escape(text)} '
                f"<small>{escape(slot.kind)}</small></mark>"
            )
        # The classes keep MathJax from reading two prices as a formula.
        opening = '<div class="tex2jax_ignore mathjax_ignore" style="line-height: 2">'
        return f"{opening}{''.join(parts)}</div>"


def slots_in(utterances: Iterable[Utterance]) -> Iterator[Slot]:
    return (slot for utterance in utterances for slot in utterance.slots or ())


def stretches(utterance: Utterance) -> Iterator[tuple[str, Slot | None]]:
    """The whole text in order: each slot's value with that slot, and what lies between them."""
    end = 0
    for slot in utterance.slots or ():
        yield utterance.text[end : slot.start], None
        yield slot.value, slot
        end = slot.end
    yield utterance.text[end:], None
