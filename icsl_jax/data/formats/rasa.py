"""Rasa's training data: YAML, and Rasa 1's Markdown and JSON.

Each holds intents with their examples, synonyms and lookup tables. YAML and Markdown mark slots
in the text, and JSON gives their offsets.

Rasa spells a set of intents `a+b`, but learns it as one name unless told to split it, and its
stories use that name. So it stays as typed, and becomes `a#b` only where sets are learnt.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from icsl_jax.data.formats import extra, markup, spans, trees
from icsl_jax.data.formats.document import Document, NotDataError
from icsl_jax.data.formats.fields import clean_intent
from icsl_jax.data.formats.lines import LARGEST_DOCUMENT, check_size, first_line, read_lines
from icsl_jax.data.formats.trees import (
    JsonTree,
    Node,
    as_object,
    as_text,
    get_text,
    get_typed,
)
from icsl_jax.data.record import INTENT_SEPARATOR, Utterance, composed
from icsl_jax.data.synonyms import ANY_SLOT, Synonym
from icsl_jax.errors import UserError

_KINDS = ("intent", "synonym", "lookup", "regex")
_ONE_LINE = "an example must be on one line, which starts with `- `"
_NLU_LINE = re.compile(r"nlu\s*:|\s*examples\s*:", re.IGNORECASE)
_ESCAPE = re.compile(r"\\\\|\\u([0-9a-fA-F]{4})|\\U(000[0-9a-fA-F]{5})")
_HEADING = re.compile(r"#{2,}\s*(intent|synonym|regex|lookup)\s*:\s*(\S.*)", re.IGNORECASE)
_EXAMPLE_KEYS = ("common_examples", "intent_examples", "entity_examples")
_PLUS = re.compile(r"(?<=[^\s+])\+(?=[^\W_])")
"""Only between two names, so that `c++` is one."""


def read_yaml(path: Path, encoding: str, into: Document) -> None:
    """The items under `nlu`."""
    for root in _yaml_documents(path, encoding):
        # A bare list is what is left when items are cut from a larger file.
        keys = root.value if isinstance(root.value, dict) else {"nlu": root}
        items = keys.get("nlu", Node([], 0))
        if root.value and root is items and not _has_items(root):
            advice = "Put its examples under `nlu:`, in `- intent: NAME` items."
            raise NotDataError(path, "is not Rasa's YAML", advice, first_line(path, encoding))
        into.ignore(key for key in keys if key not in ("nlu", "version"))
        if isinstance(items.value, list):
            for item in items.value:
                with into.at(path, item.line):
                    _read_item(item, str(path), into)
        elif isinstance(items.value, dict) and "url" in items.value:
            into.ignore([f"the NLU server's address in {path.name}"])
        elif items.value:
            raise UserError(f"{path}:{items.line}: nlu must be a list of `- intent: NAME` items.")


def _yaml_documents(path: Path, encoding: str) -> list[Node]:
    """A project is not rejected for a fault in its domain or its deployment."""
    check_size(path, LARGEST_DOCUMENT)
    try:
        return trees.read_yaml(path, encoding)
    except UserError as error:
        if any(_NLU_LINE.match(line) for _, line in read_lines(path, encoding)):
            raise
        raise NotDataError(path, "has no `nlu:`, and cannot be parsed", str(error)) from None


def _has_items(node: Node) -> bool:
    items = (item.value for item in node.value) if isinstance(node.value, list) else ()
    return any(isinstance(keys, dict) and keys.keys() & {*_KINDS, "examples"} for keys in items)


def _read_item(item: Node, file: str, into: Document) -> None:
    keys = item.value if isinstance(item.value, dict) else {}
    kinds = [kind for kind in _KINDS if kind in keys]
    if len(kinds) != 1:
        raise ValueError("an item of nlu must have one of intent, synonym, regex and lookup")
    kind = kinds[0]
    if kind == "regex":
        into.ignore(["regexes"])
        return
    title = keys[kind].value
    if kind == "lookup" and not _is_lookup_table(keys):
        # Training does without a table, so a fault in one need not stop it.
        into.ignore([f"the lookup at {Path(file).name}:{item.line}, which is no list of values"])
        return
    if not isinstance(title, str) or not title.strip():
        raise ValueError(f"the {kind} has no name. Write it as `- {kind}: NAME`")
    if "examples" not in keys:
        raise ValueError(f"the {kind} {title} has no `examples`; its keys are {', '.join(keys)}")
    into.ignore(key for key in keys if key not in (kind, "examples"))
    examples = list(_yaml_examples(keys["examples"], file, into))
    if not examples:
        into.ignore([f"the {kind} {title}, which has no examples"])
    for line, example in examples:
        with into.at(file, line):
            _add_example(kind, _unescaped(title), _unescaped(example), file, line, into)


def _is_lookup_table(keys: dict[str, Node]) -> bool:
    trial, title = Document(), keys["lookup"].value
    try:
        list(_yaml_examples(keys["examples"], "", trial))
    except (KeyError, ValueError, UserError):
        return False
    return isinstance(title, str) and bool(title.strip()) and not trial.problems


def _yaml_examples(examples: Node, file: str, into: Document) -> Iterator[tuple[int, str]]:
    """Each example with its line, from a YAML list or from a block of `- example` lines."""
    if isinstance(examples.value, list):
        for each in examples.value:
            if isinstance(each.value, dict) and "text" in each.value:
                into.ignore(key for key in each.value if key != "text")
                each = each.value["text"]
            if not isinstance(each.value, str):
                into.reject(
                    f"{file}:{each.line}: YAML does not read this example as text. Write "
                    "`examples: |` above it."
                )
            elif each.value.strip():
                yield each.text_line, each.value.strip()
        return
    if not isinstance(examples.value, str) or examples.style == ">":
        raise ValueError("write `examples: |`, and then one `- example` on each line")
    for line, text in enumerate(examples.value.split("\n"), examples.text_line):
        if text.lstrip().startswith("-"):
            if example := text.strip()[1:].strip():
                yield line, example
        elif text.lstrip().startswith("#"):
            into.ignore(["lines of examples that start with #"])
        elif text.strip():
            into.reject(f"{file}:{line}: {_ONE_LINE}.")


def _unescaped(text: str) -> str:
    """Rasa reads `K\\u00f6ln` as Köln even where YAML would not, and two halves as one emoji."""
    if "\\" not in text:
        return text
    text = _ESCAPE.sub(lambda m: chr(int(m[m.lastindex], 16)) if m.lastindex else m[0], text)
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise ValueError(trees.HALF_CHARACTER) from None


def is_markdown(path: Path, encoding: str) -> bool:
    """Whether it opens with a heading such as `## intent:greet`. Stories and documents do not."""
    for _, line in _markdown_lines(path, encoding):
        if _HEADING.fullmatch(line) or not line.startswith("#"):
            return line.startswith("#")
    return False


def read_markdown(path: Path, encoding: str, into: Document) -> None:
    """A list of examples under each heading."""
    file, kind, title = str(path), "", ""
    for number, line in _markdown_lines(path, encoding):
        with into.at(file, number):
            if heading := _HEADING.fullmatch(line):
                kind, title = heading[1].lower(), heading[2]
            elif line.startswith("#") and not (kind and re.match(r"##(?!#)|#+\s*intent\b", line)):
                into.ignore(["other headings"])
            elif line.startswith("#") or not kind:
                kind = ""  # What follows does not belong to the heading before.
                raise ValueError("write a heading here, as `## intent:NAME` or `## synonym:VALUE`")
            elif kind == "regex":
                into.ignore(["regexes"])
            elif kind == "lookup" and line[0] not in "-*+":
                into.ignore([f"the lookup {title}'s file; list its values in its place"])
            elif line[0] not in "-*+":
                raise ValueError(_ONE_LINE)
            elif example := line[1:].strip():
                _add_example(kind, title, example, file, number, into)


def _markdown_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Those that hold more than comments, which may run over several lines."""
    opened = 0
    for number, line in read_lines(path, encoding):
        kept = []
        for part in re.split("(<!--|-->)", line):
            if part == ("-->" if opened else "<!--"):
                opened = 0 if opened else number
            elif not opened:
                kept.append(part)
        if text := "".join(kept).strip():
            yield number, text
    if opened:
        raise UserError(f"{path}:{opened}: this comment never ends. Close it with -->.")


def _add_example(kind: str, title: str, example: str, file: str, line: int, into: Document) -> None:
    """One example of an intent, a synonym or a lookup table, in YAML or Markdown."""
    if kind == "lookup":
        into.add_lookup(title, example)
    elif kind == "synonym":
        into.synonyms.append(Synonym(ANY_SLOT, example, title.strip(), into.place))
    else:
        text, slots = markup.parse(example, into)
        into.utterances.append(Utterance(text, _intent(title, into), slots, file=file, line=line))


def _intent(title: str | None, into: Document) -> str | None:
    if intent := clean_intent(title):
        into.rasa_intents.add(intent)
    return intent


def read_json(tree: JsonTree, file: str, into: Document) -> None:
    """The lists under `rasa_nlu_data`."""
    root = as_object(tree.root, "the file")
    data = as_object(root.get("rasa_nlu_data", root), "rasa_nlu_data")
    if "rasa_nlu_data" in root:
        into.ignore_keys(root, ("rasa_nlu_data",))
    for key, content in data.items():
        if key in _EXAMPLE_KEYS:
            for item, line in tree.items(data, key):
                with into.at(file, line):
                    found = _json_example(item, file, line, into)
                    is_unmarked = key == "intent_examples" and not found.slots
                    into.utterances.append(replace(found, slots=None) if is_unmarked else found)
        elif key == "entity_synonyms":
            read_synonyms(tree, data, key, file, into, ANY_SLOT)
        elif key == "lookup_tables" and isinstance(content, list):
            for table in content:
                _read_lookup(table, into)
        elif content:
            into.ignore([key])


def _json_example(item: Any, file: str, line: int, into: Document) -> Utterance:
    keys = as_object(item, "an example")
    into.ignore_keys(keys, ("text", "intent", "entities"))
    text = get_text(keys, "text", required=True)
    slots = spans.rasa_entities(text, get_typed(keys, "entities", list, "a list") or (), into)
    intent = _intent(get_text(keys, "intent"), into)
    others = ((key, value) for key, value in item.items() if key.strip().lower() != "entities")
    return Utterance(text, intent, slots, file=file, line=line, extra=extra.kept(others, into))


def read_synonyms(
    tree: JsonTree, holder: dict[str, Any], key: str, file: str, into: Document, slot: str
) -> None:
    """A list of values with their synonyms, which Snips spells as Rasa does."""
    for item, line in tree.items(holder, key):
        with into.at(file, line):
            entry = as_object(item, "a value with its synonyms")
            for synonym in get_typed(entry, "synonyms", list, "a list") or ():
                spelt = as_text(synonym, "synonym")
                canonical = get_text(entry, "value", required=True)
                into.synonyms.append(Synonym(composed(slot), spelt, canonical, into.place))


def _read_lookup(table: Any, into: Document) -> None:
    match table:
        case {"name": str(title), "elements": list(values)}:
            for value in values:
                into.add_lookup(title, str(value) if isinstance(value, str | int | float) else "")
        case _:
            into.ignore(["lookup tables that do not list their elements"])


def as_set(utterance: Utterance) -> Utterance:
    intent = utterance.intent
    return replace(utterance, intent=_PLUS.sub(INTENT_SEPARATOR, intent)) if intent else utterance


def as_name(utterance: Utterance) -> Utterance:
    return replace(utterance, intent=utterance.intent and "+".join(utterance.intents))


def with_sets(utterances: Iterable[Utterance], names: Collection[str]) -> list[Utterance]:
    """With those intents made sets that are among `names`."""
    joined = {name for name in names if _PLUS.search(name)}
    return [as_set(u) if u.intent in joined else u for u in utterances]


def respelt(gold: Iterable[Utterance], is_known: Callable[[Utterance], object]) -> list[Utterance]:
    """With each set in the spelling that a system knows, if it knows one of the two."""
    return [
        u if not u.intent or is_known(u) else next(filter(is_known, (as_set(u), as_name(u))), u)
        for u in gold
    ]
