"""JSON Lines: one record a line, as `icsl predict --json` writes them."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from icsl_jax.data.formats import records
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.lines import read_lines
from icsl_jax.data.formats.records import as_object, name, typed
from icsl_jax.data.record import Slot, Utterance
from icsl_jax.errors import UserError

_KEYS = {"text", "intent", "slots", "words", "split", "confidence", "out_of_scope", "ranking"}
_SLOT_KEYS = {
    *("start", "end", "label", "value"),
    *("canonical", "role", "group", "confidence", "opens_inside"),
}
Parser = Callable[[Any, str, int, Document], Utterance]


def read(path: Path, encoding: str, into: Document) -> None:
    into.utterances += each_line(path, encoding, into, from_record)


def each_line(path: Path, encoding: str, into: Document, parse: Parser) -> Iterator[Utterance]:
    """The good lines' utterances, as the file is read."""
    is_first, file = True, str(path)
    for number, line in read_lines(path, encoding):
        if not line.strip():
            continue
        if is_first and re.match(r"\s*(\[|\{\s*$)", line):
            raise UserError(
                f"{file}:{number}: this starts one JSON document, not JSON Lines. Give the file "
                "the ending .json, or put each record on one line."
            )
        is_first = False
        with into.at(file, number):
            yield parse(_decode(line), file, number, into)


def _decode(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"not JSON ({error.msg}, column {error.colno}). Each line must be one whole record"
        ) from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply to be a record") from None


def from_record(content: Any, file: str, line: int, into: Document) -> Utterance:
    record = as_object(content, "a record")
    text = name(record, "text", required=True)
    if "entities" in record and "slots" not in record:
        raise ValueError(
            'the record has its spans under "entities". Put them under "slots", each with '
            '"start", "end" and "label"'
        )
    if not record.keys() <= _KEYS:
        into.pass_over(f'the key "{key}"' for key in record if key not in _KEYS)
    slots = typed(record, "slots", list, "a list")
    words = typed(record, "words", list, "a list")
    if words is not None and not (
        all(isinstance(word, str) and word for word in words) and records.words_cover(text, words)
    ):
        raise ValueError(
            '"words" must be the words of "text", all of them and in order. Mend it, or leave it '
            "out"
        )
    return Utterance(
        text,
        records.clean_intent(name(record, "intent")),
        None if slots is None else records.in_order(_slot(text, slot, into) for slot in slots),
        None if words is None else tuple(words),
        _confidence(record),
        file,
        line,
        records.clean_split(name(record, "split")),
        typed(record, "out_of_scope", bool, "true or false"),
    )


def _slot(text: str, content: Any, into: Document) -> Slot:
    record = as_object(content, "a slot")
    if not record.keys() <= _SLOT_KEYS:
        into.pass_over(f'the slot key "{key}"' for key in record if key not in _SLOT_KEYS)
    start, end = records.offset(record, "start"), records.offset(record, "end")
    slot = records.make_slot(
        text,
        start,
        end,
        name(record, "label", required=True),
        confidence=_confidence(record),
        opens_inside=bool(record.get("opens_inside")),
        **{key: name(record, key) or None for key in ("role", "group", "canonical")},
    )
    value = name(record, "value")
    if value is not None and value not in (text[start:end], slot.value):
        raise ValueError(
            f"the slot's value is {value!r}, but the text from {start} to {end} is "
            f"{text[start:end]!r}. Mend the offsets, which count code points, or the value"
        )
    return slot


def _confidence(record: dict[str, Any]) -> float | None:
    confidence = typed(record, "confidence", float | int, "a number")
    if confidence is not None and not 0 <= confidence <= 1:
        raise ValueError(f'"confidence" must be from 0 to 1, not {confidence}')
    return confidence
