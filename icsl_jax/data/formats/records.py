"""The rules that a record meets, whichever format it came in. A broken one raises `ValueError`."""

import sys
from collections.abc import Iterable
from itertools import pairwise

from icsl_jax.schema import INTENT_SEPARATOR, Slot


def clean_intent(intent: str) -> str | None:
    parts = dict.fromkeys(part.strip() for part in intent.split(INTENT_SEPARATOR))
    return sys.intern(INTENT_SEPARATOR.join(filter(None, parts))) or None


def make_slot(text: str, start: int, end: int, label: str) -> Slot:
    """The slot at these offsets, less any white space at its ends."""
    if not 0 <= start < end <= len(text):
        raise ValueError(
            f"the slot {label} runs from {start} to {end} in a text of {len(text)} characters. "
            "Offsets count code points from 0, and the end is exclusive"
        )
    value = text[start:end].strip()
    if not value or not label.strip():
        raise ValueError(f"the slot from {start} to {end} has a blank value or label")
    start = text.index(value, start)
    return Slot(start, start + len(value), sys.intern(label.strip()), value)


def in_order(slots: Iterable[Slot]) -> tuple[Slot, ...]:
    ordered = tuple(sorted(slots, key=lambda slot: slot.start))
    for first, second in pairwise(ordered):
        if second.start < first.end:
            raise ValueError(
                f"the slots {first.label} ({first.value!r}) and {second.label} ({second.value!r}) "
                "overlap. Keep one, or move a boundary"
            )
    return ordered
