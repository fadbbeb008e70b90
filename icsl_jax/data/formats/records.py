"""The rules that a record meets, whichever format it came in. A broken one raises `ValueError`."""

import sys
from collections.abc import Iterable, Sequence
from itertools import pairwise

from icsl_jax.bio import slots_from_tags
from icsl_jax.schema import INTENT_SEPARATOR, Slot, Utterance


def clean_intent(intent: str) -> str | None:
    parts = dict.fromkeys(part.strip() for part in intent.split(INTENT_SEPARATOR))
    return sys.intern(INTENT_SEPARATOR.join(filter(None, parts))) or None


def from_words(
    words: Sequence[str], tags: Sequence[str], intent: str, file: str, line: int
) -> Utterance:
    text, split = " ".join(words), tuple(map(sys.intern, words))
    slots = slots_from_tags(text, Utterance(text, words=split).word_spans(), tags)
    return Utterance(text, clean_intent(intent), slots, split, file=file, line=line)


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
