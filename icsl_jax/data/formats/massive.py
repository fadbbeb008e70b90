"""The records of MASSIVE and SLURP, which mark their texts as in `wake me at [time : five am]`."""

from collections.abc import Mapping, Sequence
from typing import Any

import regex

from icsl_jax.data.formats import markup, spans
from icsl_jax.data.formats.document import Document, SlotError
from icsl_jax.data.formats.fields import clean_intent, make_slot
from icsl_jax.data.formats.trees import get_text
from icsl_jax.data.record import Slot, Utterance
from icsl_jax.data.words import UNSPACED

PLAIN_TEXTS = ("utt", "sentence")
_OPENING = r"\[[^\[\]:]+:\s*"
_PADDING = regex.compile(
    rf"(?<=[{UNSPACED}]\]) (?=(?:{_OPENING})?[{UNSPACED}])"
    rf"|(?<=[{UNSPACED}]) (?={_OPENING}[{UNSPACED}])"
)
"""The spaces that marking puts around a slot. In Chinese or Thai they would give it away."""


def utterance(
    marked: str, intent: str | None, record: Mapping[str, Any], into: Document
) -> Utterance:
    text, slots = markup.parse_label_first(_PADDING.sub("", marked))
    given = get_text(record, "utt") or get_text(record, "sentence") or text
    if text.count("[") > given.count("["):
        raise SlotError("a bracket in the marked text opens no `[slot : words]`. Mend it")
    if (moved := _moved(slots, text, given)) is not None:
        text, slots = given, moved
    else:
        into.warn("the marked text differs from the plain one, and is used")
    if (official := _slurp_intent(record, into)) and intent not in (None, official):
        into.warn('"intent" is not scenario_action, which is used')
    return Utterance(text, official or intent, slots)


def _moved(slots: Sequence[Slot], text: str, onto: str) -> tuple[Slot, ...] | None:
    """If the two differ only in case and spacing, and no value is respelt as fewer words."""
    (letters, before), (plain, after) = spans.squeezed(text), spans.squeezed(onto)
    if letters != plain:
        return None
    new = dict(zip(before, after, strict=True))
    moved = {s: make_slot(onto, new[s.start], new[s.end - 1] + 1, s.label) for s in slots}
    is_respelt = any(s.value.count(" ") < moved[s].value.count(" ") for s in slots)
    return None if is_respelt else tuple(moved.values())


def _slurp_intent(record: Mapping[str, Any], into: Document) -> str | None:
    """SLURP's own scorer reads these two keys, and not "intent"."""
    scenario, action = get_text(record, "scenario"), get_text(record, "action")
    is_given = scenario and action and "intent" not in into.columns.named
    return clean_intent(f"{scenario}_{action}") if is_given else None
