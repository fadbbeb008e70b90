"""Rasa 1's JSON: `rasa_nlu_data`, whose entities have offsets."""

import re
from dataclasses import replace
from typing import Any

from icsl_jax.data.formats import markup, records
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.records import as_object, name, typed
from icsl_jax.data.formats.trees import JsonTree
from icsl_jax.data.record import Utterance, plain
from icsl_jax.data.synonyms import ANY_SLOT
from icsl_jax.data.words import is_inside_word

_EXAMPLES = ("common_examples", "intent_examples", "entity_examples")
_FARTHEST_SHIFT = 100


def read(tree: JsonTree, file: str, into: Document) -> None:
    root = as_object(tree.root, "the file")
    data = as_object(root.get("rasa_nlu_data", root), "rasa_nlu_data")
    if "rasa_nlu_data" in root:
        into.pass_over_keys(root, ("rasa_nlu_data",))
    for key, content in data.items():
        if key in _EXAMPLES:
            for item, line in tree.items(data, key):
                with into.at(file, line):
                    found = example(item, file, line, into)
                    is_unmarked = key == "intent_examples" and not found.slots
                    into.utterances.append(replace(found, slots=None) if is_unmarked else found)
        elif key == "entity_synonyms":
            read_synonyms(tree, data, key, file, into)
        elif key == "lookup_tables" and isinstance(content, list):
            for table in content:
                _read_lookup(table, into)
        elif content:
            into.pass_over([key])


def _read_lookup(table: Any, into: Document) -> None:
    match table:
        case {"name": str(title), "elements": list(values)}:
            for value in values:
                into.add_lookup(title, str(value) if isinstance(value, str | int | float) else "")
        case _:
            into.pass_over(["lookup tables that do not list their elements"])


def example(item: Any, file: str, line: int, into: Document) -> Utterance:
    keys, place = as_object(item, "an example"), f"{file}:{line}"
    into.pass_over_keys(keys, ("text", "intent", "entities"))
    text = name(keys, "text", required=True)
    entities = (
        _placed(text, as_object(entity, "an entity"), place, into)
        for entity in typed(keys, "entities", list, "a list") or ()
    )
    slots = markup.entity_slots(text, entities, place, into)
    intent = markup.rasa_intent(name(keys, "intent"), into)
    return Utterance(text, intent, slots, file=file, line=line)


def read_synonyms(
    tree: JsonTree,
    holder: dict[str, Any],
    key: str,
    file: str,
    into: Document,
    slot: str = ANY_SLOT,
) -> None:
    """A list of values with their synonyms, which Snips spells as Rasa does."""
    for item, line in tree.items(holder, key):
        with into.at(file, line):
            entry = as_object(item, "a value with its synonyms")
            for synonym in typed(entry, "synonyms", list, "a list") or ():
                spelt = name({"synonym": synonym}, "synonym", required=True)
                into.add_synonym(spelt, name(entry, "value", required=True), f"{file}:{line}", slot)


def _placed(text: str, entity: dict[str, Any], place: str, into: Document) -> tuple[int, int, Any]:
    """The entity with its start and end.

    A value that differs from its span is either what the span stands for, or a sign that the
    offsets were counted wrongly.
    """
    start, end = records.offset(entity, "start"), records.offset(entity, "end")
    value = (name(entity, "value") or "").strip()
    if not value or not 0 <= start < end <= len(text) or plain(value) == plain(text[start:end]):
        return start, end, entity
    near = re.compile(re.escape(value), re.IGNORECASE).finditer(
        text, max(start - _FARTHEST_SHIFT, 0), end + _FARTHEST_SHIFT
    )
    whole = (m.span() for m in near if not _cuts_word(text, *m.span()))
    found = min(whole, key=lambda span: abs(span[0] - start), default=None)
    is_shifted = found and len(value) == end - start and abs(found[0] - start) < len(value)
    if found and (is_shifted or _cuts_word(text, start, end)):
        into.remark("an entity's offsets miss its value, and are moved onto it", place)
        return *found, entity
    if is_inside_word(text, start):
        into.remark("an entity starts inside a word, so its value is not taken as a synonym", place)
        return start, end, entity | {"value": None}
    return start, end, entity


def _cuts_word(text: str, start: int, end: int) -> bool:
    return is_inside_word(text, start) or is_inside_word(text, end)
