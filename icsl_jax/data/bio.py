"""Between a tag for each word and spans of text."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace

from icsl_jax.data.record import Slot

Span = tuple[int, int]
OUTSIDE = "O"
_OPENING, _CONTINUING, _CLOSING = "BSU", "IMEL", "SUEL"


def slots_from_tags(text: str, words: Sequence[Span], tags: Sequence[str]) -> tuple[Slot, ...]:
    """The spans that BIO, BIOES, BILOU or bare tags mark, read as conlleval reads them."""
    slots: list[Slot] = []
    open_label = None
    for (start, end), tag in zip(words, tags, strict=True):
        if tag in (OUTSIDE, "o"):
            open_label = None
            continue
        prefix, label = _split_tag(tag)
        if label == open_label and (prefix is None or prefix in _CONTINUING):
            slots[-1] = replace(slots[-1], end=end)
        else:
            opens_inside = prefix is not None and prefix in _CONTINUING
            slots.append(Slot(start, end, label, "", opens_inside=opens_inside))
        open_label = None if prefix is not None and prefix in _CLOSING else label
    return tuple(
        Slot(s.start, s.end, s.label, text[s.start : s.end], None, s.opens_inside) for s in slots
    )


def tags_from_slots(words: Sequence[Span], slots: Iterable[Slot]) -> list[str]:
    """A BIO tag for each word. A slot takes every word it touches that no earlier slot took."""
    tags = [OUTSIDE] * len(words)
    starts, ends = [start for start, _ in words], [end for _, end in words]
    for slot in slots:
        prefix = "I" if slot.opens_inside else "B"
        for index in range(bisect_right(ends, slot.start), bisect_left(starts, slot.end)):
            if tags[index] == OUTSIDE:
                tags[index] = f"{prefix}-{slot.kind}"
                prefix = "I"
    return tags


def _split_tag(tag: str) -> tuple[str | None, str]:
    if len(tag) > 2 and tag[1] == "-" and tag[0].upper() in _OPENING + _CONTINUING:
        return tag[0].upper(), tag[2:]
    return None, tag
