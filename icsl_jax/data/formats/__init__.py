"""Reading utterances from files."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from icsl_jax.data.formats import inline_tags, jsonl, three_file
from icsl_jax.data.formats.lines import read_lines
from icsl_jax.errors import UserError
from icsl_jax.schema import Utterance

FORMATS = (
    "a .jsonl file, a file of `word:tag ... <=> intent`, or a folder with seq.in, seq.out and label"
)


def read(path: str | os.PathLike[str], encoding: str = "utf-8") -> list[Utterance]:
    """Every utterance of a file or three-file folder, in order."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path} does not exist. Give {FORMATS}.")
    if (reader := _reader(path)) is None:
        inside = sorted(str(entry) for entry in path.glob("*") if is_readable(entry))
        choices = f"one of {', '.join(inside)}" if inside else FORMATS
        raise UserError(f"{path} is not in a format that can be read. Give {choices}.")
    utterances = reader(path, encoding)
    if not utterances:
        raise UserError(f"{path} holds no utterances.")
    return utterances


def stream_texts(path: Path, encoding: str) -> Iterable[Utterance]:
    """The utterances of a data file, or the lines of any other. Files are read as they are used."""
    if not path.exists():
        raise UserError(
            f"{path} does not exist. Give a text file with one utterance a line, {FORMATS}."
        )
    reader = _reader(path)
    if reader is jsonl.read:
        lines = read_lines(path, encoding)
        return (jsonl.parse(line, str(path), number) for number, line in lines if line.strip())
    if reader or path.is_dir():
        return read(path, encoding)
    return (Utterance(line) for _, line in read_lines(path, encoding))


def is_readable(path: Path) -> bool:
    return _reader(path) is not None


def _reader(path: Path) -> Callable[[Path, str], list[Utterance]] | None:
    if path.is_dir():
        return (
            three_file.read if any((path / name).is_file() for name in three_file.NAMES) else None
        )
    if path.suffix.lower() in jsonl.SUFFIXES:
        return jsonl.read
    # Looking into a pipe would use up its start.
    return inline_tags.read if path.is_file() and inline_tags.recognises(path) else None
