"""The records of MASSIVE and SLURP, which mark their texts as in `wake me at [time : five am]`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from icsl_jax.data.formats import markup
from icsl_jax.data.formats.document import Document, SlotError
from icsl_jax.data.formats.fields import clean_intent
from icsl_jax.data.formats.trees import get_text
from icsl_jax.data.record import Utterance

PLAIN_TEXTS = ("utt", "sentence")


def utterance(
    marked: str, intent: str | None, record: Mapping[str, Any], place: str, into: Document
) -> Utterance:
    text, slots = markup.parse_label_first(marked)
    given = get_text(record, "utt") or get_text(record, "sentence") or text
    if text.count("[") > given.count("["):
        raise SlotError("a bracket in the marked text opens no `[slot : words]`. Mend it")
    # The marked text often differs in case. Where it differs in more, only its offsets are known.
    if len(given) == len(text) and given.lower() == text.lower():
        text = given
    elif given.lower().split() != text.lower().split():
        into.warn("the marked text differs from the plain one, and is used", place)
    if (official := _slurp_intent(record, into)) and intent not in (None, official):
        into.warn('"intent" is not scenario_action, which is used', place)
    respelt = tuple(replace(slot, value=text[slot.start : slot.end]) for slot in slots)
    return Utterance(text, official or intent, respelt)


def _slurp_intent(record: Mapping[str, Any], into: Document) -> str | None:
    """SLURP's own scorer reads these two keys, and not "intent"."""
    scenario, action = get_text(record, "scenario"), get_text(record, "action")
    is_given = scenario and action and "intent" not in into.columns.named
    return clean_intent(f"{scenario}_{action}") if is_given else None
