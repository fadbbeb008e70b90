"""Records that a program holds: a list, a generator, a data frame or a Hugging Face `Dataset`."""

import math
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from icsl_jax.data.formats.document import Document, NotDataError
from icsl_jax.data.formats.json_records import from_record
from icsl_jax.data.record import Slot, Utterance
from icsl_jax.errors import UserError

MOST_DEPTH = 8


def read(records: Any, title: str, into: Document) -> None:
    """A message calls the records `title`, and counts them from 1, as it does a file's lines."""
    features = getattr(records, "features", None)
    for number, row in enumerate(_rows(records, title), 1):
        with into.at(title, number):
            record = _plain(_as_record(row), features)
            try:
                utterance = from_record(record, title, number, into)
            except NotDataError:
                raise UserError(
                    f'{title} has records with no "text". Their keys are '
                    f"{reprlib.repr(list(record))}. Rename one, or name it as in "
                    "columns='text=KEY,intent=KEY', which for train() is the key data.columns."
                ) from None
            if isinstance(row, Utterance):
                place = {"file": row.file, "line": row.line} if row.file else {}
                utterance = replace(utterance, split=row.split, **place)  # type: ignore[arg-type]
            into.utterances.append(utterance)


def _rows(records: Any, title: str) -> Iterable[Any]:
    # Looping over a data frame gives its columns.
    if hasattr(records, "iterrows"):
        return records.to_dict("records")
    if hasattr(records, "iter_rows"):
        return records.iter_rows(named=True)
    if isinstance(records, Mapping | bytes) or not isinstance(records, Iterable):
        raise UserError(
            f"{title} must be a path, a benchmark's name, or records such as "
            f'[{{"text": "hello", "intent": "greet"}}], not {reprlib.repr(records)}.'
        )
    return records


def _as_record(row: Any) -> Any:
    if isinstance(row, tuple) and len(row) == 2 and hasattr(row[1], "to_dict"):
        row = row[1]  # `iterrows` gives each row with its index.
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "to_dict"):
        return row.to_dict()
    if hasattr(row, "_asdict"):
        return {key: value for key, value in row._asdict().items() if key != "Index"}
    if isinstance(row, tuple | list) and len(row) == 2 and isinstance(row[0], str):
        return {"text": row[0], "intent": row[1]}
    raise ValueError(
        f'{reprlib.repr(row)} is not a record. Give a dict with "text", an Utterance, or a pair '
        "of a text and its intent"
    )


def _plain(value: Any, feature: Any, depth: int = 0) -> Any:
    """As JSON would hold it. `feature` is a `Dataset`'s type for it, which names its classes."""
    if depth > MOST_DEPTH:
        raise ValueError("it is nested too deeply to be a record")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Slot):
        value = value.to_dict()
    if isinstance(value, Mapping):
        features = feature if isinstance(feature, Mapping) else {}
        return {str(key): _plain(value[key], features.get(key), depth + 1) for key in value}
    if isinstance(value, list | tuple):
        return [_plain(item, getattr(feature, "feature", None), depth + 1) for item in value]
    if isinstance(value, int) and hasattr(feature, "int2str"):
        return feature.int2str(value) if value >= 0 else None
    if isinstance(value, float):
        # One empty cell turns a data frame's whole numbers into floats.
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    if value is None or isinstance(value, str | int):
        return value
    return None if str(value) in ("<NA>", "NaT") else str(value)
