"""A record's other fields, such as `id` or `domain`, which stay with its utterance."""

import json
import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.trees import DEEPEST
from icsl_jax.data.record import RECORD_KEYS


def kept(pairs: Iterable[tuple[str, Any]], into: Document) -> dict[str, Any]:
    """Those that hold something, and that can be written again."""
    found = {}
    for name, value in pairs:
        if value is None or name.lower() in RECORD_KEYS:
            continue
        try:
            value = writable(value)
            found[_shared(writable(name))] = _shared(value) if isinstance(value, str) else value
        except ValueError:
            into.warn(f"a field is over {DEEPEST} deep or not Unicode, and is left out")
    return found


def spellings(record: Mapping[str, Any]) -> dict[str, str]:
    """The keys that readers see in lower case, as they were typed."""
    if (keys := "".join(record)).isidentifier() and keys.islower():
        return {}
    return {key.strip().lower(): key.strip() for key in record}


def as_cell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def writable(value: Any, depth: int = 0) -> Any:
    """As strict JSON can hold it. Raises `ValueError` if that cannot."""
    if depth > DEEPEST:
        raise ValueError
    if isinstance(value, str):
        value.encode()  # JSON can spell half of a character, which no file takes.
    if isinstance(value, dict):
        return {writable(key): writable(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        return [writable(each, depth + 1) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@lru_cache(maxsize=256)
def _shared(text: str) -> str:
    """One copy, since most fields have few values."""
    return text
