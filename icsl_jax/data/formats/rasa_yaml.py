"""Rasa's YAML training data: the items under `nlu`."""

import re
from collections.abc import Iterator
from pathlib import Path

from icsl_jax.data.formats import markup
from icsl_jax.data.formats.document import Document, NotDataError
from icsl_jax.data.formats.lines import LARGEST_DOCUMENT, check_size, first_line, read_lines
from icsl_jax.data.formats.trees import Node, read_yaml
from icsl_jax.errors import UserError

_KINDS = ("intent", "synonym", "lookup", *markup.UNUSED_ITEMS)
_OWN_LINE = re.compile(r"nlu\s*:|\s*examples\s*:", re.IGNORECASE)
_ESCAPE = re.compile(r"\\\\|\\u([0-9a-fA-F]{4})|\\U(000[0-9a-fA-F]{5})")


def read(path: Path, encoding: str, into: Document) -> None:
    for root in _documents(path, encoding):
        # A bare list is what is left when items are cut from a larger file.
        keys = root.value if isinstance(root.value, dict) else {"nlu": root}
        items = keys.get("nlu", Node([], 0))
        if root.value and root is items and not _has_items(root):
            advice = "Put its examples under `nlu:`, in `- intent: NAME` items."
            raise NotDataError(path, "is not Rasa's YAML", advice, first_line(path, encoding))
        into.pass_over(key for key in keys if key not in ("nlu", "version"))
        if isinstance(items.value, list):
            for item in items.value:
                with into.at(path, item.line):
                    _read_item(item, str(path), into)
        elif isinstance(items.value, dict) and "url" in items.value:
            into.pass_over([f"the NLU server's address in {path.name}"])
        elif items.value:
            into.refuse(f"{path}:{items.line}: nlu must be a list of `- intent: NAME` items.")


def _documents(path: Path, encoding: str) -> list[Node]:
    """A project is not refused for a fault in its domain or its deployment."""
    check_size(path, LARGEST_DOCUMENT)
    try:
        return read_yaml(path, encoding)
    except UserError as error:
        if any(_OWN_LINE.match(line) for _, line in read_lines(path, encoding)):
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
    if kind in markup.UNUSED_ITEMS:
        into.pass_over([markup.UNUSED_ITEMS[kind]])
        return
    title = keys[kind].value
    if kind == "lookup" and not _is_table(keys):
        # Training does without a table, so a fault in one need not stop it.
        into.pass_over([f"the lookup at {Path(file).name}:{item.line}, which is no list of values"])
        return
    if not isinstance(title, str) or not title.strip():
        raise ValueError(f"the {kind} has no name. Write it as `- {kind}: NAME`")
    if "examples" not in keys:
        raise ValueError(f"the {kind} {title} has no `examples`; its keys are {', '.join(keys)}")
    into.pass_over(key for key in keys if key not in (kind, "examples"))
    examples = list(_examples(keys["examples"], file, into))
    if not examples:
        into.pass_over([f"the {kind} {title}, which has no examples"])
    for line, example in examples:
        with into.at(file, line):
            markup.add_example(kind, _unescaped(title), _unescaped(example), file, line, into)


def _is_table(keys: dict[str, Node]) -> bool:
    trial, title = Document(), keys["lookup"].value
    try:
        list(_examples(keys["examples"], "", trial))
    except (KeyError, ValueError, UserError):
        return False
    return isinstance(title, str) and bool(title.strip()) and not trial.problems


def _unescaped(text: str) -> str:
    """Rasa reads `K\\u00f6ln` as Köln even where YAML would not, and two halves as one emoji."""
    if "\\" not in text:
        return text
    text = _ESCAPE.sub(lambda m: chr(int(m[m.lastindex], 16)) if m.lastindex else m[0], text)
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise ValueError("a \\u escape is half of a character. Write the character whole") from None


def _examples(examples: Node, file: str, into: Document) -> Iterator[tuple[int, str]]:
    if isinstance(examples.value, list):
        for each in examples.value:
            if isinstance(each.value, dict) and "text" in each.value:
                into.pass_over(key for key in each.value if key != "text")
                each = each.value["text"]
            if not isinstance(each.value, str):
                into.refuse(
                    f"{file}:{each.line}: YAML does not read this example as text. Write "
                    "`examples: |` above it."
                )
            elif each.value.strip():
                yield each.line + (each.style == "|"), each.value.strip()
        return
    if not isinstance(examples.value, str) or examples.style == ">":
        raise ValueError("write `examples: |`, and then one `- example` on each line")
    for line, text in enumerate(
        examples.value.split("\n"), examples.line + (examples.style == "|")
    ):
        if text.lstrip().startswith("-"):
            if example := text.strip()[1:].strip():
                yield line, example
        elif text.lstrip().startswith("#"):
            into.pass_over(["lines of examples that start with #"])
        elif text.strip():
            into.refuse(f"{file}:{line}: an example must be on one line, which starts with `- `.")
