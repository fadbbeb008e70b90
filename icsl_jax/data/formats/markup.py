"""Rasa's markup: `[NYC](city)`, `[NYC](city:New York)` and `[NYC]{"entity": "city", ...}`."""

import json
import re
from typing import Any

from icsl_jax.data.formats import records
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.records import name
from icsl_jax.data.record import Slot

# No part may hold its own opening bracket, which keeps the search linear.
_MARK = re.compile(r"\[([^\[\]]*)\](?:\(([^()]*)\)|(\{[^{}]*\}|\[\s*\{[^\[\]]*\]))")
_BROKEN = re.compile(r"\][({]")
_SPACED = re.compile(r"\]\s+(?:\([\w.:-]+\)|\{)")
_ENTITY_KEYS = {"entity", "role", "group", "value", "start", "end"}


def parse(marked: str, place: str, into: Document) -> tuple[str, tuple[Slot, ...]]:
    """The text without its markup, and its slots."""
    parts, spans, length, done = [], [], 0, 0
    for match in _MARK.finditer(marked):
        parts += [marked[done : match.start()], match[1]]
        length += len(parts[-2]) + len(match[1])
        spans += [(length - len(match[1]), length, entity) for entity in _entities(match)]
        done = match.end()
    parts.append(marked[done:])
    if any(_BROKEN.search(part) for part in parts[::2]):
        raise ValueError(f"the markup in {marked[:80]!r} is not whole. Write it as [value](slot)")
    if any(_SPACED.search(part) for part in parts[::2]):
        into.remark("a space after ] makes `[value] (slot)` plain text, not a slot", place)
    text = "".join(parts)
    return text, records.in_order(entity_slot(text, *span, into) for span in spans)


def entity_slot(text: str, start: int, end: int, content: Any, into: Document) -> Slot:
    """The slot that one of Rasa's entity objects describes."""
    entity = records.as_object(content, "an entity")
    into.pass_over(f'the entity key "{key}"' for key in entity if key not in _ENTITY_KEYS)
    value = name(entity, "value")
    return records.make_slot(
        text,
        start,
        end,
        name(entity, "entity", required=True),
        role=name(entity, "role") or None,
        group=name(entity, "group") or None,
        canonical=value if value and value.strip() != text[start:end].strip() else None,
    )


def _entities(match: re.Match[str]) -> list[Any]:
    if match[2] is not None and not match[2].startswith("{"):
        label, _, value = match[2].partition(":")
        return [{"entity": label, "value": value.strip()}]
    try:
        # A word processor or spreadsheet curls the quotes.
        spelt = match[3] or match[2]
        content = json.loads(spelt if '"' in spelt else re.sub("[“”]", '"', spelt))
    except (ValueError, RecursionError):
        raise ValueError(
            f'{match[0][:80]} is not valid markup. Write it as [value]{{"entity": "slot"}}, with '
            "double quotes"
        ) from None
    return content if isinstance(content, list) else [content]
