"""Editing an utterance so that its slots and words follow, and finding where they do not."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, pairwise

from icsl_jax.data.formats.fields import words_cover
from icsl_jax.data.record import Slot, Utterance


def find_fault(utterance: Utterance) -> str | None:
    text, slots = utterance.text, utterance.slots or ()
    advice = "Change a text with edit from icsl_jax.method, which moves its slots and words too"
    if not text.strip():
        return "which is blank. Leave it out, or keep the text as it was"
    for slot in slots:
        if not slot.value.strip() or text[slot.start : slot.end] != slot.value:
            found = text[slot.start : slot.end]
            return f"whose slot {slot.label} ({slot.value!r}) now lies on {found!r}. {advice}"
    if any(second.start < first.end for first, second in pairwise(slots)):
        return "whose slots overlap, or are out of order"
    if utterance.words is not None and not words_cover(text, utterance.words):
        return f"whose `words` are those of another text. {advice}"
    return None


def edit(utterance: Utterance, changes: Iterable[tuple[int, int, str]]) -> Utterance:
    """With each `text[start:end]` replaced by the new text. Slots and words follow.

    New text belongs to the first slot that it replaces any of. An insertion, where `start` equals
    `end`, belongs to a slot only if it lies strictly inside. A slot with nothing left is dropped.
    """
    old, ordered = utterance.text, sorted(changes, key=lambda change: change[:2])
    starts, ends = [change[0] for change in ordered], [change[1] for change in ordered]
    edges = [0, *(edge for change in ordered for edge in change[:2]), len(old)]
    if edges != sorted(edges):
        raise ValueError("the changes overlap, or lie outside the text")
    kept = [old[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    text = kept[0] + "".join(new + rest for (*_, new), rest in zip(ordered, kept[1:], strict=True))
    growth = [0, *accumulate(len(new) - (end - start) for start, end, new in ordered)]

    def moved_start(offset: int) -> int:
        before = bisect_right(ends, offset)
        return min([offset, *starts[before : before + 1]]) + growth[before]

    def moved_end(offset: int) -> int:
        begun = bisect_left(starts, offset)
        return max([offset, *ends[:begun][-1:]]) + growth[begun]

    slots: list[Slot] = []
    for slot in utterance.slots or ():
        start = max(moved_start(slot.start), slots[-1].end if slots else 0)
        if value := text[start : moved_end(slot.end)].strip():
            start = text.index(value, start)
            slots.append(replace(slot, start=start, end=start + len(value), value=value))
    words = None
    if utterance.words is not None:
        touching = (b for (_, b), (c, _) in pairwise(utterance.word_spans()) if b == c)
        cuts = {*map(moved_end, touching), *(edge for s in slots for edge in (s.start, s.end))}
        parts = pairwise(sorted({0, len(text), *cuts}))
        words = tuple(word for start, end in parts for word in text[start:end].split())
    known = None if utterance.slots is None else tuple(slots)
    return replace(utterance, text=text, slots=known, words=words)
