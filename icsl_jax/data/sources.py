"""Data however it is given: as a path, as a benchmark's name, or as records in memory."""

import os
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from icsl_jax.data import benchmarks, formats
from icsl_jax.data.formats import ColumnNames
from icsl_jax.data.formats.document import Document
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError

Source = str | os.PathLike[str] | Iterable[Any]


def read(
    path: Source, encoding: str = "utf-8", *, format: str | None = None, columns: ColumnNames = None
) -> list[Utterance]:
    """Every utterance of a file, a folder, a named benchmark or some records, in order."""
    return read_source(path, encoding, format, columns).with_canonicals()


def read_source(
    source: Source,
    encoding: str = "utf-8",
    format: str | None = None,
    columns: ColumnNames = None,
    title: str = "data",
    *,
    skips_bad_lines: bool = False,
    takes_plain_text: bool = False,
) -> Document:
    """`title` is what messages call records in memory."""
    if not isinstance(source, str | os.PathLike):
        return formats.read_records(source, title, columns)
    if is_name(source):
        return benchmarks.read(os.fspath(source), encoding, format, columns, skips_bad_lines)
    if not Path(source).exists() and (near := get_close_matches(str(source), benchmarks.names())):
        raise UserError(
            f"{source} does not exist. Give a data file, a folder of them, or a benchmark's name, "
            f"such as {near[0]}."
        )
    options = {"skips_bad_lines": skips_bad_lines, "takes_plain_text": takes_plain_text}
    return formats.read_document(Path(source), encoding, format, columns, **options)


def stream_texts(
    source: str, encoding: str, format: str | None, columns: ColumnNames = None
) -> Iterable[Utterance]:
    """The utterances of any data, or else the lines of a text file."""
    if is_name(source):
        return read(source, encoding, format=format, columns=columns)
    return formats.stream_texts(Path(source), encoding, format, columns)


def is_name(source: str | os.PathLike[str]) -> bool:
    """Whether it stands for a benchmark. A file or folder of that name comes first."""
    return os.fspath(source) in benchmarks.names() and not Path(source).exists()


def name_of(source: Source) -> str:
    """The benchmark that it stands for, if any."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) and is_name(source) else ""


def exists(source: str) -> bool:
    return Path(source).exists() or is_name(source)


def title_of(source: Source, otherwise: str = "data") -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else otherwise
