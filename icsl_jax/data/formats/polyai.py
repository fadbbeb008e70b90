"""PolyAI's span extraction, the format of RESTAURANTS-8K."""

from typing import Any

from icsl_jax.data.formats import extra
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.fields import in_order, make_slot
from icsl_jax.data.formats.trees import JsonTree, as_object, get_offset, get_text, get_typed
from icsl_jax.data.record import Slot, Utterance

MOST_SPANS = 100
"""In one record. Each is held against the others."""


def read(tree: JsonTree, file: str, into: Document) -> None:
    for item, line in tree.items({"the file": tree.root}, "the file"):
        with into.at(file, line):
            record, place = as_object(item, "a record"), f"{file}:{line}"
            said = as_object(record.pop("userinput", None), '"userInput"')
            text = get_text(said, "text", required=True)
            labels = get_typed(record, "labels", list, "a list") or []
            if len(labels) > MOST_SPANS:
                raise ValueError(f"it has over {MOST_SPANS} spans, which is the limit")
            given = [_slot(text, label) for label in labels]
            if set(slots := _without_overlap(text, given)) != set(given):
                into.warn("spans overlap, so the longer keeps only what the shorter leaves", place)
            names = extra.spellings(item)
            others = ((names.get(key, key), v) for key, v in record.items() if key != "labels")
            fields = extra.kept(others, place, into)
            into.utterances.append(Utterance(text, None, slots, file=file, line=line, extra=fields))


def _slot(text: str, label: Any) -> Slot:
    keys = as_object(label, "a label")
    # Protocol Buffers leave out a number that is 0.
    span = {"startindex": 0} | as_object(keys.get("valuespan"), '"valueSpan"')
    start, end = get_offset(span, "startindex"), get_offset(span, "endindex")
    return make_slot(text, start, end, get_text(keys, "slot", required=True))


def _without_overlap(text: str, slots: list[Slot]) -> tuple[Slot, ...]:
    """The format marks each type apart, so the time `9:45 tonight` may hold the date `tonight`."""
    kept: list[Slot] = []
    for slot in sorted(slots, key=lambda slot: slot.end - slot.start):
        start, end = slot.start, slot.end
        for other in kept:
            if start < other.end and other.start < end:
                sides = (start, other.start), (other.end, end)
                start, end = max(sides, key=lambda side: side[1] - side[0])
        if text[start:end].strip():
            kept.append(make_slot(text, start, end, slot.label))
    return in_order(kept)
