"""Rasa's YAML training data: the items under `nlu`."""

from collections.abc import Iterator
from pathlib import Path

from icsl_jax.data.formats import markup
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.records import clean_intent
from icsl_jax.data.formats.trees import Node, read_yaml
from icsl_jax.data.record import Utterance, plain

_UNUSED_ITEMS = {"regex": "regexes", "lookup": "lookups"}


def read(path: Path, encoding: str, into: Document) -> None:
    for root in read_yaml(path, encoding):
        # A bare list is what is left when items are cut from a larger file.
        keys = root.value if isinstance(root.value, dict) else {"nlu": root}
        into.pass_over(key for key in keys if key not in ("nlu", "version"))
        items = keys.get("nlu", Node([], 0))
        if isinstance(items.value, list):
            for item in items.value:
                with into.at(path, item.line):
                    _read_item(item, str(path), into)
        elif items.value:
            into.refuse(f"{path}:{items.line}: nlu must be a list of `- intent: NAME` items.")


def _read_item(item: Node, file: str, into: Document) -> None:
    keys = item.value if isinstance(item.value, dict) else {}
    kinds = [kind for kind in ("intent", "synonym", *_UNUSED_ITEMS) if kind in keys]
    if len(kinds) != 1:
        raise ValueError("an item of nlu must have one of intent, synonym, regex and lookup")
    kind = kinds[0]
    if kind in _UNUSED_ITEMS:
        into.pass_over([_UNUSED_ITEMS[kind]])
        return
    title = keys[kind].value
    if not isinstance(title, str) or not title.strip():
        raise ValueError(f"the {kind} has no name. Write it as `- {kind}: NAME`")
    if "examples" not in keys:
        raise ValueError(f"the {kind} {title} has no `examples`; its keys are {', '.join(keys)}")
    into.pass_over(key for key in keys if key not in (kind, "examples"))
    for line, example in _examples(keys["examples"], file, into):
        if kind == "synonym":
            into.synonyms[plain(example)] = title.strip()
            continue
        with into.at(file, line):
            text, slots = markup.parse(example, f"{file}:{line}", into)
            into.utterances.append(
                Utterance(text, clean_intent(title), slots, None, None, file, line)
            )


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
