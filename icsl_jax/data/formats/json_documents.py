"""The formats that are one JSON document: Rasa's, Snips's, CLINC150's, and a list of records."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from icsl_jax.data.formats import jsonl, markup, records
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.records import as_object, clean_intent, name, typed
from icsl_jax.data.formats.trees import JsonTree, read_json
from icsl_jax.data.record import Utterance, plain

_RASA_EXAMPLES = ("common_examples", "intent_examples", "entity_examples")


def read(path: Path, encoding: str, into: Document, format: str | None = None) -> bool:
    """Whether the file is in one of these formats. If it is, its content is added."""
    tree = read_json(path, encoding)
    reader = _READERS.get(format or _recognise(tree.root) or "")
    if reader:
        with into.at(path, 1):
            reader(tree, str(path), into)
    return reader is not None


def _recognise(root: Any) -> str | None:
    if isinstance(root, list):
        return "json"
    keys = as_object(root, "") if isinstance(root, dict) else {}
    if "rasa_nlu_data" in keys or "common_examples" in keys:
        return "rasa-json"
    if isinstance(keys.get("intents"), dict):
        return "snips"
    first = next((part[0] for part in keys.values() if part and isinstance(part, list)), None)
    if isinstance(first, dict) and "data" in as_object(first, ""):
        return "snips"
    return "clinc" if isinstance(first, list) else None


def _items(tree: JsonTree, holder: dict[str, Any], key: str) -> Iterator[tuple[Any, int]]:
    items = typed(holder, key, list, "a list") or []
    return ((item, tree.line(item, items)) for item in items)


def _read_records(tree: JsonTree, file: str, into: Document) -> None:
    for item, line in _items(tree, {"the file": tree.root}, "the file"):
        with into.at(file, line):
            is_rasa = "entities" in as_object(item, "a record")
            into.utterances.append(
                (_rasa_example if is_rasa else jsonl.from_record)(item, file, line, into)
            )


def _read_rasa(tree: JsonTree, file: str, into: Document) -> None:
    root = as_object(tree.root, "the file")
    data = as_object(root.get("rasa_nlu_data", root), "rasa_nlu_data")
    for key, content in data.items():
        if key in _RASA_EXAMPLES:
            for item, line in _items(tree, data, key):
                with into.at(file, line):
                    example = _rasa_example(item, file, line, into)
                    is_unmarked = key == "intent_examples" and not example.slots
                    into.utterances.append(replace(example, slots=None) if is_unmarked else example)
        elif key == "entity_synonyms":
            _read_synonyms(tree, data, key, file, into)
        elif content:
            into.pass_over([key])


def _rasa_example(item: Any, file: str, line: int, into: Document) -> Utterance:
    example = as_object(item, "an example")
    into.pass_over(
        f'the key "{key}"' for key in example if key not in ("text", "intent", "entities")
    )
    text, slots = name(example, "text", required=True), []
    for entity in typed(example, "entities", list, "a list") or ():
        span = (records.offset(as_object(entity, "an entity"), key) for key in ("start", "end"))
        slots.append(markup.entity_slot(text, next(span), next(span), entity, into))
    intent = clean_intent(name(example, "intent"))
    return Utterance(text, intent, records.in_order(slots), file=file, line=line)


def _read_synonyms(
    tree: JsonTree, holder: dict[str, Any], key: str, file: str, into: Document
) -> None:
    for item, line in _items(tree, holder, key):
        with into.at(file, line):
            entry = as_object(item, "a value with its synonyms")
            for synonym in typed(entry, "synonyms", list, "a list") or ():
                spelt = name({"synonym": synonym}, "synonym", required=True)
                into.synonyms[plain(spelt)] = name(entry, "value", required=True)


def _read_snips(tree: JsonTree, file: str, into: Document) -> None:
    """Both Snips NLU's data sets, and its benchmark's files, which hold only lists of examples."""
    root = as_object(tree.root, "the file")
    by_intent = tree.root
    if isinstance(root.get("intents"), dict):
        by_intent = {
            intent: as_object(content, f"the intent {intent}").get("utterances")
            for intent, content in root["intents"].items()
        }
        for entity in (typed(root, "entities", dict, "an object") or {}).values():
            entity = as_object(entity, "an entity")
            if entity.get("use_synonyms", True):
                _read_synonyms(tree, entity, "data", file, into)
            into.pass_over(["entities' lists of values and matching options"] if entity else [])
        into.pass_over(f'the key "{key}"' for key in root if key not in ("intents", "entities"))
    for intent in by_intent:
        for item, line in _items(tree, by_intent, intent):
            with into.at(file, line):
                chunks = typed(as_object(item, "an example"), "data", list, "a list", required=True)
                text, spans = "", []
                for chunk in (as_object(chunk, "a piece of text") for chunk in chunks):
                    start, text = len(text), text + name(chunk, "text", required=True)
                    if label := name(chunk, "slot_name") or name(chunk, "entity"):
                        spans.append((start, len(text), label))
                slots = tuple(records.make_slot(text, *span) for span in spans)
                title = clean_intent(name({"intent": intent}, "intent"))
                into.utterances.append(Utterance(text, title, slots, file=file, line=line))


def _read_clinc(tree: JsonTree, file: str, into: Document) -> None:
    parts = as_object(tree.root, "the file")
    for part in parts:
        split = records.split_in_name(part)
        for item, line in _items(tree, parts, part):
            with into.at(file, line):
                if not isinstance(item, list) or len(item) != 2:
                    raise ValueError('an example must be a pair, ["text", "intent"]')
                pair = {"text": item[0], "intent": item[1]}
                text, intent = name(pair, "text", required=True), name(pair, "intent")
                into.utterances.append(
                    Utterance(text, clean_intent(intent), file=file, line=line, split=split)
                )


_READERS: dict[str, Callable[[JsonTree, str, Document], None]] = {
    "json": _read_records,
    "rasa-json": _read_rasa,
    "snips": _read_snips,
    "clinc": _read_clinc,
}
