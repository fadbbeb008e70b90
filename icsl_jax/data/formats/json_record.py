"""One record: as `icsl predict --json` writes it, or with lists of words and tags."""

from typing import Any

from icsl_jax.data.formats import markup, record_keys, records
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.record_keys import Record
from icsl_jax.data.formats.records import as_object, name, typed
from icsl_jax.data.formats.tags import from_words
from icsl_jax.data.record import INTENT_SEPARATOR, Slot, Utterance

_KEYS = {
    *("text", "intent", "slots", "words", "split"),
    *("confidence", "in_scope_confidence", "out_of_scope", "ranking"),
}
_SLOT_KEYS = {
    *("start", "end", "label", "value"),
    *("canonical", "role", "group", "confidence", "opens_inside"),
}


def from_record(content: Any, file: str, line: int, into: Document) -> Utterance:
    record = record_keys.with_named_fields(content, into)
    keys = record_keys.find(record, file, into)
    if not record.keys() <= _KEYS:
        into.pass_over_keys(record, {*_KEYS, *keys})
    if keys.words and not keys.tags and keys.words not in ("words", "tokens"):
        raise ValueError(
            f'"{keys.text}" is a list, and has no tags. Give each text a record of its own, or put '
            'words under "tokens"'
        )
    intent = _intent(record, keys.intent)
    text = None if keys.words == keys.text else name(record, keys.text, required=True)
    if text is None or keys.tags:
        tags = _strings(record, keys.tags) if keys.tags else None
        split = _strings(record, keys.words or keys.text)
        tagged = from_words(split, tags, intent, file, line, into, text)
        text, words, slots = tagged.text, tagged.words, tagged.slots
    else:
        words = _words(record, text)
    if not keys.tags:
        slots = _slots(record, text, into)
    if slots is None and markup.has_markup(text):
        into.remark('markup in a record is text. Put its slots under "slots"', f"{file}:{line}")
    return Utterance(
        text,
        records.clean_intent(intent),
        slots,
        words,
        _confidence(record),
        file,
        line,
        records.clean_split(name(record, keys.split)),
        typed(record, "out_of_scope", bool, "true or false"),
        in_scope_confidence=_confidence(record, "in_scope_confidence"),
    )


def _intent(record: Record, key: str) -> str | None:
    is_set = isinstance(record.get(key), list)
    return INTENT_SEPARATOR.join(_strings(record, key)) if is_set else name(record, key)


def _strings(record: Record, key: str) -> list[str]:
    if not isinstance(record[key], list):
        return name(record, key).split()
    return [name({key: item}, key, required=True).strip() for item in record[key]]


def _words(record: Record, text: str) -> tuple[str, ...] | None:
    words = typed(record, "words", list, "a list")
    if words is not None and not (
        all(isinstance(word, str) and word for word in words) and records.words_cover(text, words)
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
    slots = typed(record, "slots", list, "a list")
    return None if slots is None else records.in_order(_slot(text, slot, into) for slot in slots)


def _slot(text: str, content: Any, into: Document) -> Slot:
    record = as_object(content, "a slot")
    if not record.keys() <= _SLOT_KEYS:
        into.pass_over_keys(record, _SLOT_KEYS, "slot key")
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


def _confidence(record: Record, key: str = "confidence") -> float | None:
    confidence = typed(record, key, float | int, "a number")
    if confidence is not None and not 0 <= confidence <= 1:
        raise ValueError(f'"{key}" must be from 0 to 1, not {confidence}')
    return confidence
