"""The file that `--labels` names: our own, NLU++'s `ontology.json` or Rasa's `domain.yml`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from icsl_jax.data.descriptions import Described, Descriptions
from icsl_jax.data.formats.trees import Node, as_text, read_json, read_yaml
from icsl_jax.data.record import composed, split_intents
from icsl_jax.errors import UserError, list_names

MOST_LABELS, LONGEST_DESCRIPTION = 10_000, 2_000
_EXAMPLE = "Write `intents:`, and under it lines such as `card_arrival: my card has not come`."
_ONLY_IN_RASA = {"entities", "responses", "actions", "forms", "session_config"}
_IN_EVERY_DOMAIN = frozenset({"restart", "back", "session_start", "nlu_fallback"})
_SECTIONS = {"intents", "slots", "entities"}
_OF_A_LABEL = {
    *("description", "examples", "domain", "use_entities", "ignore_entities", "triggers"),
    *("roles", "groups", "influence_conversation"),
}


def read(path: Path, encoding: str) -> Descriptions:
    if not path.is_file():
        raise UserError(f"{path} is not a file. Give --labels a YAML or JSON file. {_EXAMPLE}")
    if path.suffix.lower() == ".json":
        roots = [_json(path, encoding)]
    else:
        roots = [root for root in read_yaml(path, encoding, keeps_case=True) if root.value != ""]
    if len(roots) != 1 or not isinstance(roots[0].value, dict):
        raise UserError(f"{path}:1: it does not list labels. {_EXAMPLE}")
    sections = _lower_keys(roots[0].value)
    if not sections.keys() & _SECTIONS:
        keys = list_names(list(sections), 5) or "none"
        raise UserError(
            f"{path}:1: it has no `intents` or `slots`; its keys are {keys}. {_EXAMPLE}"
        )
    # Rasa's own `slots` are a dialogue's memory.
    is_rasa = bool(sections.keys() & _ONLY_IN_RASA) or _has_rasa_slots(sections.get("slots"))
    known = {"intents", "slots", "version"}
    if not is_rasa and (stray := sorted(sections.keys() - known)):
        raise UserError(
            f"{path}:{sections[stray[0]].line}: `{stray[0]}` is neither `intents` nor `slots`. If "
            "it is a label, indent it under one of them."
        )
    intents = _labels(sections.get("intents"), path, "intent")
    slots = _labels(sections.get("entities" if is_rasa else "slots"), path, "slot")
    if not intents and not slots:
        raise UserError(f"{path}:1: it lists no labels. {_EXAMPLE}")
    implied = _IN_EVERY_DOMAIN if is_rasa or "version" in sections else frozenset()
    return Descriptions(str(path), intents, slots, implied)


def _json(path: Path, encoding: str) -> Node:
    tree = read_json(path, encoding)

    def node(part: Any, line: int) -> Node:
        line = tree.lines.get(id(part), line)
        if isinstance(part, dict):
            return Node({as_text(key, "name"): node(part[key], line) for key in part}, line)
        if isinstance(part, list):
            return Node([node(item, line) for item in part], line)
        return Node("" if part is None else as_text(part, "description"), line)

    try:
        return node(tree.root, 1)
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from None


def _lower_keys(mapping: dict[str, Node]) -> dict[str, Node]:
    return {key.strip().lower(): node for key, node in mapping.items()}


def _has_rasa_slots(slots: Node | None) -> bool:
    listed = slots.value.values() if slots and isinstance(slots.value, dict) else ()
    return any(isinstance(slot.value, dict) and "mappings" in slot.value for slot in listed)


def _labels(section: Node | None, path: Path, kind: str) -> dict[str, Described]:
    found: dict[str, Described] = {}
    for typed, about in _entries(section, path) if section else ():
        name, place = composed(typed.strip()), f"{path}:{about.line}"
        if not name or (kind == "intent" and len(split_intents(name)) > 1):
            raise UserError(f"{place}: {name[:60]!r} is not the name of one {kind}.")
        if name in found:
            raise UserError(f"{place}: the {kind} {name[:60]} is listed twice. Join the two.")
        if len(found) == MOST_LABELS:
            raise UserError(f"{place}: there are over {MOST_LABELS:,} {kind}s, which is the limit.")
        found[name] = _described(about, place, name[:60])
    return found


def _entries(section: Node, path: Path) -> Iterator[tuple[str, Node]]:
    """Each name with what is said of it: from a mapping, or a list of names or of mappings."""
    if isinstance(section.value, dict):
        for title, about in section.value.items():
            keys = _lower_keys(about.value).keys() if isinstance(about.value, dict) else set()
            is_section = title.strip().lower() in _SECTIONS and not _text(about)
            if keys != {"description"} if is_section else keys and not keys & _OF_A_LABEL:
                raise UserError(
                    f"{path}:{about.line}: `{title[:60]}` seems to head a list of labels, but is "
                    "indented as a label. Start `intents:` and `slots:` at the margin, and put "
                    "each label right under one of them, as `name: its description`."
                )
            yield title, about
    elif isinstance(section.value, list):
        for item in section.value:
            if isinstance(item.value, str):
                yield item.value, Node("", item.line)
            elif isinstance(item.value, dict) and (name := _own_name(item.value)):
                yield name, item
            else:
                yield from _entries(item, path)
    elif _text(section):
        raise UserError(f"{path}:{section.line}: each label needs a line of its own. {_EXAMPLE}")


def _own_name(item: dict[str, Node]) -> str | None:
    """In `{name: greet, description: hello}`. Alone, `name: a person's` is a label called name."""
    name = _lower_keys(item).get("name")
    return name.value if name and isinstance(name.value, str) and len(item) > 1 else None


def _described(about: Node, place: str, name: str) -> Described:
    title = f"{place}: the description of {name}"
    keys = _lower_keys(about.value) if isinstance(about.value, dict) else {"description": about}
    description = keys.get("description", Node("", about.line))
    if not isinstance(description.value, str):
        raise UserError(
            f"{title} must be one text. Put it under `description:`, and lists under `examples:`."
        )
    if len(description.value) > LONGEST_DESCRIPTION:
        raise UserError(f"{title} is over the limit of {LONGEST_DESCRIPTION:,} characters.")
    domains = keys["domain"].value if "domain" in keys else []
    listed = [_text(each) for each in domains] if isinstance(domains, list) else []
    examples = (
        _examples(keys["examples"], f"{place}: `examples` of {name}") if "examples" in keys else ()
    )
    return Described(_text(description), about.line, frozenset(listed), examples)


def _examples(given: Node, title: str) -> tuple[str, ...]:
    """A list or, as in Rasa's files, a block of lines with dashes."""
    items = given.value
    if isinstance(items, str):
        lines = items.strip().splitlines() if _text(given) else []
        if not lines[1:] and re.search("[,;|]", items):  # It may be one example, or several.
            items = {}
        else:
            items = [Node(line.strip().removeprefix("- "), given.line) for line in lines]
    if not isinstance(items, list) or not all(isinstance(item.value, str) for item in items):
        raise UserError(f"{title} must be a list of texts, as in `examples: [Oslo, San Jose]`.")
    return tuple(dict.fromkeys(filter(None, map(_text, items))))


def _text(node: Node) -> str:
    is_null = not node.style and node.value in ("~", "null")
    return " ".join(node.value.split()) if isinstance(node.value, str) and not is_null else ""
