"""MASSIVE and SLURP: JSON Lines whose texts are marked as `wake me at [time : five am]`."""

import re
from pathlib import Path
from typing import Any

from icsl_jax.data.formats import jsonl, records
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.records import name
from icsl_jax.data.record import Utterance

MARKED_KEYS = ("annot_utt", "sentence_annotation")
_KEYS = {*MARKED_KEYS, "utt", "sentence", "intent", "partition"}
_SLOT = re.compile(r"\[([^\[\]:]+):([^\[\]]*)\]")


def read(path: Path, encoding: str, into: Document) -> None:
    into.utterances += jsonl.each_line(path, encoding, into, _utterance)


def _utterance(content: Any, file: str, line: int, into: Document) -> Utterance:
    record = records.as_object(content, "a record")
    into.pass_over(f'the key "{key}"' for key in record if key not in _KEYS)
    marked = name(record, MARKED_KEYS[MARKED_KEYS[1] in record], required=True)
    text, spans, done = "", [], 0
    for match in _SLOT.finditer(marked):
        text += marked[done : match.start()]
        spans.append((len(text), len(text) + len(match[2].strip()), match[1]))
        text, done = text + match[2].strip(), match.end()
    text += marked[done:]
    given = name(record, "utt") or name(record, "sentence") or text
    if text.count("[") > given.count("["):
        raise ValueError("a bracket in the marked text opens no `[slot : words]`. Mend it")
    # The marked text often differs in case. Where it differs in more, only its offsets are known.
    if len(given) == len(text) and given.lower() == text.lower():
        text = given
    elif given.lower().split() != text.lower().split():
        into.remark("the marked text differs from the plain one, and is used", f"{file}:{line}")
    intent, scenario, action = (name(record, key) for key in ("intent", "scenario", "action"))
    if scenario and action and intent != f"{scenario}_{action}":
        into.remark('"intent" is not scenario_action, and is used as it is', f"{file}:{line}")
    return Utterance(
        text,
        records.clean_intent(intent),
        records.in_order(records.make_slot(text, *span) for span in spans),
        file=file,
        line=line,
        split=records.clean_split(name(record, "partition")),
    )
