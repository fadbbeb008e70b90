"""Reading utterances from files."""

import os
from collections.abc import Iterable
from pathlib import Path

from icsl_jax.data.formats import jsonl, three_file
from icsl_jax.data.formats.lines import read_lines
from icsl_jax.errors import UserError
from icsl_jax.schema import Utterance

FORMATS = "a JSON Lines file (.jsonl), or a folder that holds seq.in, seq.out and label"


def read(path: str | os.PathLike[str], encoding: str = "utf-8") -> list[Utterance]:
    """Every utterance of a file or three-file folder, in order."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path} does not exist. Give {FORMATS}.")
    if not is_readable(path):
        inside = sorted(str(entry) for entry in path.glob("*") if is_readable(entry))
        choices = f"one of {', '.join(inside)}" if inside else FORMATS
        raise UserError(f"{path} is not in a format that can be read. Give {choices}.")
    utterances = (three_file if path.is_dir() else jsonl).read(path, encoding)
    if not utterances:
        raise UserError(f"{path} holds no utterances.")
    return utterances


def stream_texts(path: Path, encoding: str) -> Iterable[Utterance]:
    """The utterances of a data file, or the lines of any other. Files are read as they are used."""
    if not path.exists():
        raise UserError(
            f"{path} does not exist. Give a text file with one utterance a line, {FORMATS}."
        )
    if path.is_dir():
        return read(path, encoding)
    lines = read_lines(path, encoding)
    if is_readable(path):
        return (jsonl.parse(line, str(path), number) for number, line in lines if line.strip())
    return (Utterance(line) for _, line in lines)


def is_readable(path: Path) -> bool:
    if path.is_dir():
        return any((path / name).is_file() for name in three_file.NAMES)
    return path.suffix.lower() in jsonl.SUFFIXES
