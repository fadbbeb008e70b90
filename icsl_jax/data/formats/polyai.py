"""PolyAI's span extraction, the format of RESTAURANTS-8K."""

from typing import Any

from icsl_jax.data.formats import extra, spans
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.fields import make_slot
from icsl_jax.data.formats.trees import JsonTree, as_object, get_offset, get_text, get_typed
from icsl_jax.data.record import Slot, Utterance


def read(tree: JsonTree, file: str, into: Document) -> None:
    for item, line in tree.items({"the file": tree.root}, "the file"):
        with into.at(file, line):
            record, place = as_object(item, "a record"), f"{file}:{line}"
            said = as_object(record.pop("userinput", None), '"userInput"')
            text = get_text(said, "text", required=True)
            labels = get_typed(record, "labels", list, "a list") or []
            slots = spans.without_overlap(text, [_slot(text, each) for each in labels], place, into)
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
