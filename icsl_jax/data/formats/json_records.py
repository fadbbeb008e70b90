"""JSON records, and JSON Lines, which has one on each line.

A record is as `icsl predict --json` writes it, or has lists of words and tags, under our keys or
other usual ones. Those of MASSIVE and SLURP mark their texts, as in `wake me at [time : five am]`.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from icsl_jax.data.formats import fields, markup
from icsl_jax.data.formats.columns import ADVICE, usual
from icsl_jax.data.formats.document import Document, NotDataError
from icsl_jax.data.formats.lines import read_lines
from icsl_jax.data.formats.trees import as_object, as_text, get_offset, get_text, get_typed
from icsl_jax.data.record import INTENT_SEPARATOR, Slot, Utterance
from icsl_jax.errors import UserError

Record = dict[str, Any]
MARKED_KEYS = ("annot_utt", "sentence_annotation")
_MASSIVE_KEYS = {*MARKED_KEYS, "utt", "sentence", "intent", "partition", "split"}
_KEYS = {
    *("text", "intent", "slots", "words", "split"),
    *("confidence", "in_scope_confidence", "out_of_scope", "ranking"),
}
_SLOT_KEYS = {
    *("start", "end", "label", "value"),
    *("canonical", "role", "group", "confidence", "opens_inside"),
}


class Keys(NamedTuple):
    """Which key of a record holds each field."""

    text: str
    intent: str
    split: str
    tags: str | None
    words: str | None
    """Of the list that the tags belong to. It is `text` itself if that is a list."""


def read_jsonl(path: Path, encoding: str, into: Document) -> None:
    into.utterances += each_line(path, encoding, into, from_record)


def read_massive(path: Path, encoding: str, into: Document) -> None:
    into.utterances += each_line(path, encoding, into, _from_massive)


def each_line(
    path: Path, encoding: str, into: Document, parse: Callable[[Any, str, int, Document], Utterance]
) -> Iterator[Utterance]:
    """The good lines' utterances, as the file is read."""
    is_first, file = True, str(path)
    opening = r"\s*(\[\s*([\[{]|$)|\{\s*$)" if into.columns.named else r"\s*(\[|\{\s*$)"
    for number, line in read_lines(path, encoding):
        if not line.strip():
            continue
        if is_first and re.match(opening, line):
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
    record = _with_named_fields(content, into)
    keys = _find_keys(record, file, into)
    if not record.keys() <= _KEYS:
        into.ignore_keys(record, {*_KEYS, *keys})
    if keys.words and not keys.tags and keys.words not in ("words", "tokens"):
        raise ValueError(
            f'"{keys.text}" is a list, and has no tags. Give each text a record of its own, or put '
            'words under "tokens"'
        )
    intent = _intent(record, keys.intent)
    text = None if keys.words == keys.text else get_text(record, keys.text, required=True)
    if text is None or keys.tags:
        tags = _strings(record, keys.tags) if keys.tags else None
        split = _strings(record, keys.words or keys.text)
        tagged = fields.from_words(split, tags, intent, file, line, into, text)
        text, words, slots = tagged.text, tagged.words, tagged.slots
    else:
        words = _words(record, text)
    if not keys.tags:
        slots = _slots(record, text, into)
    if slots is None and markup.has_markup(text):
        into.warn('markup in a record is text. Put its slots under "slots"', f"{file}:{line}")
    return Utterance(
        text,
        fields.clean_intent(intent),
        slots,
        words,
        _confidence(record),
        file,
        line,
        fields.clean_split(get_text(record, keys.split)),
        get_typed(record, "out_of_scope", bool, "true or false"),
        in_scope_confidence=_confidence(record, "in_scope_confidence"),
    )


def _intent(record: Record, key: str) -> str | None:
    is_set = isinstance(record.get(key), list)
    return INTENT_SEPARATOR.join(_strings(record, key)) if is_set else get_text(record, key)


def _strings(record: Record, key: str) -> list[str]:
    if not isinstance(record[key], list):
        return get_text(record, key).split()
    return [as_text(item, key).strip() for item in record[key]]


def _words(record: Record, text: str) -> tuple[str, ...] | None:
    words = get_typed(record, "words", list, "a list")
    if words is not None and not (
        all(isinstance(word, str) and word for word in words) and fields.words_cover(text, words)
    ):
        raise ValueError(
            '"words" must be the words of "text", all of them and in order. Mend it, or leave it '
            "out"
        )
    return None if words is None else tuple(words)


def _slots(record: Record, text: str, into: Document) -> tuple[Slot, ...] | None:
    if "entities" in record and "slots" not in record:
        raise ValueError(
            'the record has its spans under "entities". Put them under "slots", each with '
            '"start", "end" and "label"'
        )
    slots = get_typed(record, "slots", list, "a list")
    return None if slots is None else fields.in_order(_slot(text, slot, into) for slot in slots)


def _slot(text: str, content: Any, into: Document) -> Slot:
    record = as_object(content, "a slot")
    if not record.keys() <= _SLOT_KEYS:
        into.ignore_keys(record, _SLOT_KEYS, "slot key")
    start, end = get_offset(record, "start"), get_offset(record, "end")
    slot = fields.make_slot(
        text,
        start,
        end,
        get_text(record, "label", required=True),
        confidence=_confidence(record),
        opens_inside=bool(record.get("opens_inside")),
        **{key: get_text(record, key) or None for key in ("role", "group", "canonical")},
    )
    value = get_text(record, "value")
    if value is not None and value not in (text[start:end], slot.value):
        raise ValueError(
            f"the slot's value is {value!r}, but the text from {start} to {end} is "
            f"{text[start:end]!r}. Mend the offsets, which count code points, or the value"
        )
    return slot


def _confidence(record: Record, key: str = "confidence") -> float | None:
    confidence = get_typed(record, key, float | int, "a number")
    if confidence is not None and not 0 <= confidence <= 1:
        raise ValueError(f'"{key}" must be from 0 to 1, not {confidence}')
    return confidence


def _from_massive(content: Any, file: str, line: int, into: Document) -> Utterance:
    record = _with_named_fields(content, into)
    key = "sentence_annotation" if "sentence_annotation" in record else "annot_utt"
    marked = get_text(record, key, required=True)
    text, slots = markup.parse_label_first(marked)
    given = get_text(record, "utt") or get_text(record, "sentence") or text
    if text.count("[") > given.count("["):
        raise ValueError("a bracket in the marked text opens no `[slot : words]`. Mend it")
    # The marked text often differs in case. Where it differs in more, only its offsets are known.
    if len(given) == len(text) and given.lower() == text.lower():
        text = given
    elif given.lower().split() != text.lower().split():
        into.warn("the marked text differs from the plain one, and is used", f"{file}:{line}")
    intent, scenario, action = (get_text(record, key) for key in ("intent", "scenario", "action"))
    used = _MASSIVE_KEYS
    if scenario and action and "intent" not in into.columns.named:
        # SLURP's own scorer reads these two, and not "intent".
        if intent not in (None, official := f"{scenario}_{action}"):
            into.warn('"intent" is not scenario_action, which is used', f"{file}:{line}")
        intent, used = official, used | {"scenario", "action"}
    into.ignore_keys(record, used)
    return Utterance(
        text,
        fields.clean_intent(intent),
        tuple(replace(slot, value=text[slot.start : slot.end]) for slot in slots),
        file=file,
        line=line,
        split=fields.clean_split(get_text(record, "split") or get_text(record, "partition")),
    )


def _with_named_fields(content: Any, into: Document) -> Record:
    """The record, with what `--columns` names under the fields' own names."""
    columns = into.columns
    if isinstance(content, list) and columns.named:
        content = {str(position): value for position, value in enumerate(content, 1)}
    record = as_object(content, "a record")
    if not columns.named:
        return record
    keys = list(record)
    moved = {field: keys[index] for field, index in columns.among(keys).items()}
    if isinstance(columns.named.get("text"), int) and "text" in record.keys() - {moved.get("text")}:
        return record  # Our own records can lie beside a sheet whose positions were given.
    columns.found |= moved.keys()
    rest = {key: value for key, value in record.items() if key not in moved.values()}
    into.ignore(f'the key "{key}"' for key in rest if key in moved)
    return rest | {field: record[key] for field, key in moved.items()}


def _find_keys(record: Record, file: str, into: Document) -> Keys:
    text = _text_key(record, file, into)
    has_named_tags = "tags" in into.columns.named and record.get("tags")
    tags = "tags" if has_named_tags else _tags_key(record, text)
    lists = (text, "words", "tokens") if tags else (text,)
    words = next((key for key in lists if _is_list(record.get(key))), None)
    intents = (key for key in _usual("intent", record) if key != tags and _is_names(record[key]))
    splits = (key for key in _usual("split", record) if _is_split(record[key]))
    intent = "intent" if "intent" in record else next(intents, "intent")
    return Keys(text, intent, "split" if "split" in record else next(splits, "split"), tags, words)


def _text_key(record: Record, file: str, into: Document) -> str:
    """A file's first record settles it. A log has a "message" too, so other keys need a label."""
    settled = into.columns.text_keys
    if "text" in record:
        settled.setdefault(file, "text")
        return "text"
    if file not in settled:
        has_label = any(_usual("intent", record)) or any(_usual("tags", record))
        key = next((key for key in _usual("text", record) if _is_names(record[key])), None)
        if not (key and has_label):
            advice = f"Their keys are {', '.join(record)[:200] or 'none'}. Name them with {ADVICE}."
            raise NotDataError(file, 'has records with no "text"', advice)
        settled[file] = key
    return settled[file]


def _tags_key(record: Record, text: str) -> str | None:
    """Beside a text, tags must be spelt as tags. Beside words, ids and bare types will do."""
    if isinstance(record.get("slots"), list) and not _is_list(record["slots"]):
        return None
    words = record.get(text)
    for key in _usual("tags", record):
        value, may_be_intents = record[key], bool(usual("intent", (key,)))
        items = value.split() if isinstance(value, str) else value if _is_list(value) else []
        if 5 * sum(fields.is_tag(str(item)) for item in items) > len(items):
            if not (may_be_intents and items == [value]):
                return key
        elif isinstance(words, list) and _is_list(value):
            are_ids = len(value) == len(words) > 1 and not isinstance(value[0], str)
            if are_ids or not may_be_intents:
                return key
    return None


def _usual(field: str, record: Record) -> Iterator[str]:
    keys = tuple(record)
    yield from (keys[index] for index in usual(field, keys))


def _is_list(value: Any) -> bool:
    """Whether it is a list of words, tags or names."""
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(item, str | int | float) for item in value)


def _is_split(value: Any) -> bool:
    return str(value).lower() in fields.SPLIT_NAMES


def _is_names(value: Any) -> bool:
    return isinstance(value, str | int | float) or _is_list(value)
