"""JSON and YAML documents, within limits, with each part's line and checks of its type."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icsl_jax.data.formats.lines import LARGEST_DOCUMENT, LONGEST_LINE, read_text
from icsl_jax.errors import UserError

DEEPEST = 50
MOST_FROM_ALIASES = 1_000_000
"""Characters that a YAML file's aliases may stand for in all. Each value counts at least 10."""
HALF_CHARACTER = "a \\u escape is half of a character. Write the character whole"

_STRING_OR_BRACKET = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{}\n]')
# libyaml ends a line at these three. Noncharacters stand in for them while it reads.
_HIDE = str.maketrans("\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2")
_SHOW = {hidden: shown for shown, hidden in _HIDE.items()}


@dataclass(frozen=True)
class JsonTree:
    root: Any
    lines: dict[int, int]
    """Where each object and list opens, by its `id`."""

    def items(self, holder: dict[str, Any], key: str) -> Iterator[tuple[Any, int]]:
        """The list under this key, if there is one, with each item's line, or else the list's."""
        items = get_typed(holder, key, list, "a list") or []
        line = self.lines.get(id(items), 1)
        return ((item, self.lines.get(id(item), line)) for item in items)


def read_json(path: Path, encoding: str) -> JsonTree:
    text = read_text(path, encoding, LARGEST_DOCUMENT)  # It may all be on one line.
    openings, line, depth = [], 1, 0
    for match in _STRING_OR_BRACKET.finditer(text):
        mark = text[match.start()]
        if mark == "\n":
            line += 1
        elif mark in "[{":
            openings.append(line)
            if (depth := depth + 1) > DEEPEST:
                raise _too_deep(path, line)
        elif mark != '"':
            depth -= 1
        elif match.end() - match.start() > LONGEST_LINE:
            raise UserError(
                f"{path}:{line}: a text is over the limit of {LONGEST_LINE:,} characters, or its "
                "quote is not closed."
            )
    try:
        root = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}:{error.lineno}: not JSON ({error.msg}, column {error.colno}). Mend it there."
        ) from None
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from None
    return JsonTree(root, dict(zip(map(id, _containers(root)), openings, strict=True)))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(_repeated(key))
        found[key] = value
    return found


def _containers(part: Any) -> Iterator[Any]:
    if isinstance(part, dict | list):
        yield part
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _containers(inner)


def as_object(content: Any, what: str) -> dict[str, Any]:
    """A JSON object, whose keys may be typed in any case."""
    if not isinstance(content, dict):
        raise ValueError(f"{what} must be a JSON object, in braces")
    if (keys := "".join(content)).isidentifier() and keys.islower():
        return content.copy()
    return {key.strip().lower(): value for key, value in content.items()}


def quoted(value: Any) -> str:
    """The start of a value, for a message."""
    return json.dumps(value, ensure_ascii=False)[:60]


def get_typed(
    record: Mapping[str, Any], key: str, kind: Any, described: str, required: bool = False
) -> Any:
    value = record.get(key)
    if value is None and required:
        raise ValueError(f'"{key}" is missing; the keys here are {", ".join(record) or "none"}')
    is_wrong = not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool)
    if value is not None and is_wrong:
        raise ValueError(f'"{key}" must be {described}, not {quoted(value)}')
    if isinstance(value, str) and not value.isascii() and re.search("[\ud800-\udfff]", value):
        # JSON can spell a lone surrogate, which no tokenizer or file takes.
        raise ValueError(HALF_CHARACTER)
    return value


def get_text(record: Mapping[str, Any], key: str, required: bool = False) -> Any:
    """A label or value as text, even where it was written as a number or as `true`."""
    if isinstance(value := record.get(key), str) and value.isascii():
        return value
    if isinstance(value, int | float):
        return json.dumps(value)
    return get_typed(record, key, str, "text", required)


def as_text(value: Any, what: str) -> str:
    """`get_text` for a value that has no key, such as an item of a list."""
    return get_text({what: value}, what, required=True)


def get_confidence(record: Mapping[str, Any], key: str = "confidence") -> float | None:
    confidence = get_typed(record, key, float | int, "a number")
    if confidence is not None and not 0 <= confidence <= 1:
        raise ValueError(f'"{key}" must be from 0 to 1, not {confidence}')
    return confidence


def get_offset(record: Mapping[str, Any], key: str) -> int:
    if type(offset := record.get(key)) is int:
        return offset
    # Data frames and spreadsheets write 7 as 7.0 or "7".
    if whole := re.fullmatch(r"(\d+)(\.0*)?", str(record.get(key)).strip()):
        return int(whole[1])
    return get_typed(record, key, int, "a whole number", required=True)


@dataclass(slots=True)
class Node:
    """A part of a YAML document. Every scalar is the text that was typed: `no` is not false."""

    value: "str | list[Node] | dict[str, Node]"
    line: int
    style: str = ""
    size: int = 10

    @property
    def text_line(self) -> int:
        """A block's text starts on the line after its `|`."""
        return self.line + 1 if self.style == "|" else self.line


def read_yaml(path: Path, encoding: str, keeps_case: bool = False) -> list[Node]:
    """The file's documents. They are built from events, so that limits hold as it is read.

    Keys are put in lower case, unless it `keeps_case`.
    """
    import yaml

    documents: list[Node] = []
    nested: list[tuple[Node, list[Node], str | None]] = [(Node([], 0), documents, None)]
    anchors: dict[str | None, Node] = {}
    from_aliases = 0
    try:
        for event in yaml.parse(read_text(path, encoding).translate(_HIDE), yaml.CBaseLoader):
            line = event.start_mark.line + 1  # type: ignore[union-attr]
            if isinstance(event, yaml.CollectionStartEvent):
                if len(nested) > DEEPEST:
                    raise _too_deep(path, line)
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                nested.append((Node({} if is_mapping else [], line), [], event.anchor))
                continue
            if isinstance(event, yaml.CollectionEndEvent):
                node, parts, anchor = nested.pop()
                node.value = _mapping(parts, path, keeps_case) if node.value == {} else parts
                node.size += sum(part.size for part in parts)
                anchors[anchor] = node
            elif isinstance(event, yaml.ScalarEvent):
                text = event.value.translate(_SHOW)
                node = anchors[event.anchor] = Node(text, line, event.style or "", 10 + len(text))
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise UserError(f"{path}:{line}: *{event.anchor} has no anchor above it.")
                node = anchors[event.anchor]
                if (from_aliases := from_aliases + node.size) > MOST_FROM_ALIASES:
                    raise UserError(
                        f"{path}:{line}: the aliases stand for over {MOST_FROM_ALIASES:,} "
                        "characters, which is the limit. Write the examples out."
                    )
            else:
                continue
            nested[-1][1].append(node)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and has its own limit.
            raise _too_deep(path, error.problem_mark.line + 1) from None  # type: ignore[union-attr]
        where = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(
            f"{path}{where}: not YAML ({error.problem}). Indent with spaces, not tabs, put "
            "quotes around a text that holds a colon, and put examples under `examples: |`."
        ) from None
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not YAML ({' '.join(str(error).split())}).") from None
    return documents


def _mapping(parts: list[Node], path: Path, keeps_case: bool) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        if not isinstance(key.value, str):
            raise UserError(f"{path}:{key.line}: a key must be plain text.")
        name = key.value.strip() if keeps_case else key.value.strip().lower()
        if name in found:
            raise UserError(f"{path}:{key.line}: {_repeated(name)}.")
        found[name] = value
    if merged := found.pop("<<", None):
        for each in merged.value if isinstance(merged.value, list) else [merged]:
            found = each.value | found if isinstance(each.value, dict) else found
    return found


def _repeated(key: str) -> str:
    return f'the key "{key}" comes twice in one place, and one would be lost. Join the two'


def _too_deep(path: Path, line: int) -> UserError:
    return UserError(f"{path}:{line}: it is nested over {DEEPEST} deep, which is the limit.")
