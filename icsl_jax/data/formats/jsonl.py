"""JSON Lines: one record a line, as `icsl predict --json` writes them."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from icsl_jax.data.formats.lines import read_lines
from icsl_jax.data.formats.records import clean_intent, in_order, make_slot
from icsl_jax.errors import UserError, raise_problems
from icsl_jax.schema import Slot, Utterance

SUFFIXES = (".jsonl", ".ndjson")


def read(path: Path, encoding: str) -> list[Utterance]:
    utterances: list[Utterance] = []
    problems: list[str] = []
    file = str(path)
    for number, line in read_lines(path, encoding):
        if not utterances and not problems and re.match(r"\s*(\[|\{\s*$)", line):
            raise UserError(
                f"{file}:{number}: this starts one JSON document, not JSON Lines. Put each record "
                "on one line, as `jq -c '.[]'` does."
            )
        if line.strip():
            try:
                utterances.append(parse(line, file, number))
            except UserError as error:
                problems.append(str(error))
    raise_problems(problems)
    return utterances


def parse(line: str, file: str, number: int) -> Utterance:
    try:
        return _utterance(json.loads(line), file, number)
    except json.JSONDecodeError as error:
        problem = (
            f"not JSON ({error.msg}, column {error.colno}). Each line must be one whole record"
        )
    except RecursionError:
        problem = "the JSON is nested too deeply to be a record"
    except UnicodeEncodeError:
        problem = "a \\u escape is half of a character. Write the character whole"
    except ValueError as error:
        problem = str(error)
    raise UserError(f"{file}:{number}: {problem}.")


def _utterance(content: Any, file: str, number: int) -> Utterance:
    record = _object(content, "a record")
    text = _field(record, "text", str, "text", required=True)
    if isinstance(record.get("intent"), int):
        record["intent"] = json.dumps(record["intent"])
    if "entities" in record and "slots" not in record:
        raise ValueError(
            'the record has its spans under "entities". Put them under "slots", each with '
            '"start", "end" and "label"'
        )
    intent = _field(record, "intent", str, "text, with # between several intents")
    slots = _field(record, "slots", list, "a list")
    words = _field(record, "words", list, "a list")
    utterance = Utterance(
        text,
        clean_intent(intent or ""),
        None if slots is None else in_order(_slot(text, slot) for slot in slots),
        None if words is None else tuple(words),
        _field(record, "confidence", float | int, "a number"),
        file,
        number,
    )
    if words is not None and not (
        all(isinstance(word, str) and word and word in text for word in words)
        and _words_cover_text(utterance)
    ):
        raise ValueError(
            '"words" must be the words of "text", all of them and in order. Mend it, or leave it '
            "out"
        )
    return utterance


def _words_cover_text(utterance: Utterance) -> bool:
    try:
        utterance.word_spans()
    except ValueError:
        return False
    return "".join("".join(utterance.words or ()).split()) == "".join(utterance.text.split())


def _slot(text: str, content: Any) -> Slot:
    record = _object(content, "a slot")
    start, end = _offset(record, "start"), _offset(record, "end")
    slot = make_slot(text, start, end, _field(record, "label", str, "text", required=True))
    value = record.get("value")
    if value is not None and str(value) not in (text[start:end], slot.value):
        raise ValueError(
            f"the slot's value is {value!r}, but the text from {start} to {end} is "
            f"{text[start:end]!r}. Mend the offsets, which count code points, or the value"
        )
    confidence = _field(record, "confidence", float | int, "a number")
    return replace(slot, confidence=confidence, opens_inside=bool(record.get("opens_inside")))


def _offset(record: dict[str, Any], key: str) -> int:
    # Data frames and spreadsheets write 7 as 7.0 or "7".
    if whole := re.fullmatch(r"(\d+)(\.0*)?", str(record.get(key))):
        return int(whole[1])
    return _field(record, key, int, "a whole number", required=True)


def _object(content: Any, what: str) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise ValueError(f"{what} must be a JSON object, in braces")
    return {key.strip().lower(): value for key, value in content.items()}


def _field(
    record: dict[str, Any], key: str, kind: Any, described: str, required: bool = False
) -> Any:
    value = record.get(key)
    if value is None and required:
        raise ValueError(f'"{key}" is missing; the keys here are {", ".join(record) or "none"}')
    if value is not None and (not isinstance(value, kind) or isinstance(value, bool)):
        raise ValueError(f'"{key}" must be {described}, not {json.dumps(value)[:40]}')
    if isinstance(value, str):
        value.encode()  # JSON can spell a lone surrogate, which no tokenizer or file takes.
    return value
