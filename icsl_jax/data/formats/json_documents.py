"""Formats that are one JSON document, which are told apart by their keys.

They are lists of records, CLINC150's lists of pairs, Snips' and PolyAI's data sets, and the
`intents.json` of tutorials. Rasa's is recognised here, and read with its other formats.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from icsl_jax.data.formats import extra, layout, rasa, records, spans
from icsl_jax.data.formats.columns import Columns, bare, usual
from icsl_jax.data.formats.document import Document, NotDataError, Row
from icsl_jax.data.formats.fields import clean_intent, make_slot
from icsl_jax.data.formats.not_read import reject_other_services
from icsl_jax.data.formats.split_names import split_in_name
from icsl_jax.data.formats.trees import (
    JsonTree,
    as_object,
    as_text,
    get_offset,
    get_text,
    get_typed,
    quoted,
    read_json,
)
from icsl_jax.data.record import Slot, Utterance
from icsl_jax.errors import UserError


def read(path: Path, encoding: str, into: Document, format: str | None = None) -> None:
    tree = read_json(path, encoding)
    reject_other_services(path, tree.root)
    first = tree.root[0] if tree.root and isinstance(tree.root, list) else None
    if not format and _keys_of(first).keys() & {"intent_prediction", "predicted_entities"}:
        # They lie in the project's results/, and are the test set's examples.
        raise NotDataError(
            path, "lists the errors of `rasa test`", "To read it, give --format json."
        )
    if not (format := format or _recognise(tree.root, into.columns)):
        advice = (
            'Save its examples as a list, as in [{"text": "hello", "intent": "greet"}]. If it has '
            "such a list with other keys, name them with --columns text=KEY,intent=KEY."
        )
        seen = list(tree.root) if isinstance(tree.root, dict) else tree.root
        shown = "It has the keys" if isinstance(tree.root, dict) else "It holds"
        raise NotDataError(path, "is JSON in no known format", f"{shown} {quoted(seen)}. {advice}")
    try:
        KINDS[format](tree, str(path), into)
    except ValueError as error:
        raise UserError(f"{path}:1: {error}.") from None


def _recognise(root: Any, columns: Columns) -> str | None:
    if isinstance(root, list):
        if root and isinstance(_keys_of(root[0]).get("userinput"), dict):
            return "polyai"
        kinds = dict | list if columns.named else dict
        has_records = any(isinstance(item, kinds) or _is_spacy_pair(item) for item in root)
        return "json" if has_records or not root else None
    keys = _keys_of(root)
    if "rasa_nlu_data" in keys or "common_examples" in keys:
        return "rasa-json"
    firsts = {key: part[0] for key, part in keys.items() if part and isinstance(part, list)}
    first = next(iter(firsts.values()), None)
    if isinstance(intents := keys.get("intents"), dict):
        if any("utterances" in _keys_of(content) for content in intents.values()):
            return "snips"
    elif _tutorial_keys(_keys_of(firsts.get("intents"))):
        return "intents-json"
    elif isinstance(_keys_of(first).get("data"), list):
        return "snips"
    elif _is_record(keys) or _spacy_pairs(keys):
        return "json"
    elif _is_pair(first) or (isinstance(first, dict) and all(map(split_in_name, firsts))):
        return "clinc"
    return "json" if _lists_of_records(keys, columns) else None


def _lists_of_records(keys: dict[str, Any], columns: Columns) -> list[str]:
    """The keys that wrap them, as Wit's "utterances" does. A bot's replies have no labels."""

    def is_record(item: Any) -> bool:
        titles = tuple(_keys_of(item))
        has_labels = usual("intent", titles) or {*map(bare, titles)} & {*layout.SPAN_TITLES}
        return bool(columns.among(titles) or (has_labels and usual("text", titles)))

    lists = ((key, part) for key, part in keys.items() if isinstance(part, list))
    return [key for key, part in lists if any(map(is_record, part[: layout.SAMPLE]))]


def _keys_of(part: Any) -> dict[str, Any]:
    return as_object(part, "") if isinstance(part, dict) else {}


def _is_pair(part: Any) -> bool:
    return isinstance(part, list) and bool(part) and isinstance(part[0], str)


def _is_spacy_pair(part: Any) -> bool:
    return (
        _is_pair(part) and len(part) == 2 and bool(_keys_of(part[1]).keys() & {"entities", "cats"})
    )


def _spacy_pairs(keys: dict[str, Any]) -> bool:
    """Whether they lie under "annotations", as spaCy's NER Annotator saves them."""
    listed = keys.get("annotations")
    return isinstance(listed, list) and any(map(_is_spacy_pair, listed))


def _is_record(keys: dict[str, Any]) -> bool:
    """A config can have a "text" too, but hardly a label beside it."""
    has_text = any(isinstance(keys.get(key), str | list) for key in ("text", "tokens", "words"))
    return has_text and bool(usual("intent", tuple(keys)) or usual("tags", tuple(keys)))


def _tutorial_keys(keys: dict[str, Any]) -> tuple[str, str] | None:
    """Those of an intent's name and of its texts."""
    title = next((key for key in ("tag", "intent") if key in keys), None)
    texts = next((key for key in ("patterns", "text") if key in keys), None)
    return (title, texts) if title and texts else None


def _read_records(tree: JsonTree, file: str, into: Document) -> None:
    if _spacy_pairs(keys := _keys_of(tree.root)):
        into.ignore_keys(keys, ("annotations", "classes"))
        # The tool leaves a null for each text that was skipped.
        items = [each for each in tree.items(keys, "annotations") if each[0] is not None]
    elif not _is_record(keys) and (wrapping := _lists_of_records(keys, into.columns)):
        into.ignore_keys(keys, wrapping)
        _read_clinc(replace(tree, root={key: keys[key] for key in wrapping}), file, into)
        return
    else:
        listed = [tree.root] if isinstance(tree.root, dict) else tree.root
        items = list(tree.items({"the file": listed}, "the file"))
    records.read(lambda: (Row(line, item) for item, line in items), file, into)


def _read_clinc(tree: JsonTree, file: str, into: Document) -> None:
    """A list for each split: of pairs, as CLINC150 has, or of records."""
    parts, rows = as_object(tree.root, "the file"), []
    lists = [key for key, part in parts.items() if isinstance(part, list) or split_in_name(key)]
    into.ignore_keys(parts, lists)
    for part in lists:
        split = split_in_name(part)
        if not split and len(lists) > 1:
            into.warn("a list whose name is no split's is read as train", f'{file} ("{part}")')
        for item, line in tree.items(parts, part):
            is_pair = isinstance(item, list) and len(item) == 2
            if not (is_pair or isinstance(item, dict) or into.columns.named):
                item = ValueError('an example must be a pair, ["text", "intent"]')
            rows.append(Row(line, item, split))
    records.read(lambda: rows, file, into)


def _read_tutorial(tree: JsonTree, file: str, into: Document) -> None:
    """The `intents.json` of chatbot tutorials: each intent has a tag, patterns and responses."""
    root = as_object(tree.root, "the file")
    into.ignore_keys(root, ("intents",))
    for item, line in tree.items(root, "intents"):
        with into.at(file, line):
            keys = as_object(item, "an intent")
            title, listed = _tutorial_keys(keys) or ("tag", "patterns")
            into.ignore_keys(keys, (title, listed))
            intent = clean_intent(get_text(keys, title, required=True))
            patterns = tree.items(keys, listed) if keys.get(listed) else ()
            texts = [(as_text(each, "pattern"), at) for each, at in patterns]
            found = [
                Utterance(text, intent, file=file, line=at) for text, at in texts if text.strip()
            ]
            if not found or len(found) < len(texts):
                into.ignore([f"the blank patterns of {intent}"])
            into.utterances += found


def _read_snips(tree: JsonTree, file: str, into: Document) -> None:
    """Snips NLU's data sets, and its benchmark's files, which hold only lists of examples."""
    root = as_object(tree.root, "the file")
    by_intent = tree.root
    entities: dict[str, Any] = {}
    if isinstance(root.get("intents"), dict):
        by_intent = {
            intent: as_object(content, f"the intent {intent}").get("utterances")
            for intent, content in root["intents"].items()
        }
        entities = get_typed(root, "entities", dict, "an object") or {}
        into.ignore_keys(root, ("intents", "entities"))
    slots_of: dict[str, set[str]] = defaultdict(set)
    for intent in by_intent:
        for item, line in tree.items(by_intent, intent):
            with into.at(file, line):
                text, slots = _snips_example(item, slots_of)
                title = clean_intent(as_text(intent, "intent"))
                into.utterances.append(Utterance(text, title, slots, file=file, line=line))
    for title, content in entities.items():
        entity = as_object(content, "an entity")
        if entity.get("use_synonyms", True):
            for slot in sorted(slots_of.get(title, [title])):
                rasa.read_synonyms(tree, entity, "data", file, into, slot)
        if entity:
            into.ignore(["entities' lists of values and matching options"])


def _snips_example(example: Any, slots_of: dict[str, set[str]]) -> tuple[str, tuple[Slot, ...]]:
    """An example's text and slots. `slots_of` gains the slot types that each entity fills."""
    chunks = get_typed(as_object(example, "an example"), "data", list, "a list", required=True)
    text, marks = "", []
    for chunk in (as_object(chunk, "a piece of text") for chunk in chunks):
        start, text = len(text), text + get_text(chunk, "text", required=True)
        if label := get_text(chunk, "slot_name") or get_text(chunk, "entity"):
            marks.append((start, len(text), label))
            slots_of[get_text(chunk, "entity")].add(label.strip())
    return text, tuple(make_slot(text, *mark) for mark in marks)


def _read_polyai(tree: JsonTree, file: str, into: Document) -> None:
    """PolyAI's span extraction, the format of RESTAURANTS-8K."""
    for item, line in tree.items({"the file": tree.root}, "the file"):
        with into.at(file, line):
            record = as_object(item, "a record")
            said = as_object(record.pop("userinput", None), '"userInput"')
            text = get_text(said, "text", required=True)
            labels = get_typed(record, "labels", list, "a list") or []
            slots = spans.without_overlap(text, [_polyai_slot(text, each) for each in labels], into)
            names = extra.spellings(item)
            others = ((names.get(key, key), v) for key, v in record.items() if key != "labels")
            fields = extra.kept(others, into)
            into.utterances.append(Utterance(text, None, slots, file=file, line=line, extra=fields))


def _polyai_slot(text: str, label: Any) -> Slot:
    keys = as_object(label, "a label")
    # Protocol Buffers leave out a number that is 0.
    span = {"startindex": 0} | as_object(keys.get("valuespan"), '"valueSpan"')
    start, end = get_offset(span, "startindex"), get_offset(span, "endindex")
    return make_slot(text, start, end, get_text(keys, "slot", required=True))


KINDS: dict[str, Callable[[JsonTree, str, Document], None]] = {
    "json": _read_records,
    "rasa-json": rasa.read_json,
    "snips": _read_snips,
    "polyai": _read_polyai,
    "clinc": _read_clinc,
    "intents-json": _read_tutorial,
}
