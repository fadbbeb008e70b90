"""A record's other fields, such as `id` or `domain`, which stay with its utterance."""

import json
import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from icsl_jax.data.formats import literals
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.trees import DEEPEST
from icsl_jax.data.record import RECORD_KEYS


def kept(pairs: Iterable[tuple[str, Any]], place: str, into: Document) -> dict[str, Any]:
    """Those that hold something, and that can be written again."""
    found = {}
    for name, value in pairs:
        if value is None or name.lower() in RECORD_KEYS:
            continue
        try:
            found[_writable(name)] = _writable(value)
        except ValueError:
            into.warn(f"a field is over {DEEPEST} deep or not Unicode, and is left out", place)
    return found


def spellings(record: Mapping[str, Any]) -> dict[str, str]:
    """The keys that readers see in lower case, as they were typed."""
    if (keys := "".join(record)).isidentifier() and keys.islower():
        return {}
    return {key.strip().lower(): key.strip() for key in record}


def name_of_column(title: str) -> str:
    """`Domain` and `ID` are how people head a column. `userId` is a name."""
    return title.lower() if title.isupper() or title.istitle() else title


def from_cell(cell: str | None) -> Any:
    return literals.parse_or_keep(cell or None)


def as_cell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _writable(value: Any, depth: int = 0) -> Any:
    if depth > DEEPEST:
        raise ValueError
    if isinstance(value, str):
        value.encode()  # JSON can spell half of a character, which no file takes.
        return sys.intern(str(value))  # Most fields have few values.
    if isinstance(value, dict):
        return {_writable(key): _writable(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        return [_writable(each, depth + 1) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
