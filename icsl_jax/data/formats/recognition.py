"""Which files of a folder hold data, and in which format."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from icsl_jax.data.formats import conll, massive, table, three_file, word_tag
from icsl_jax.data.formats.lines import LARGEST_DOCUMENT, check_size, read_head
from icsl_jax.errors import UserError

MOST_FILES = 10_000
ANY_JSON = "any JSON document"
BY_SUFFIX = {
    **dict.fromkeys((".yml", ".yaml"), "rasa-yaml"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".conll", ".conllu", ".iob", ".bio"), "conll"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": ANY_JSON,
}
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_DATA_SUFFIXES = {
    *BY_SUFFIX,
    *_WORKBOOKS,
    ".txt",
    ".iob2",
    ".train",
    ".dev",
    ".valid",
    ".test",
    "",
}
_NOT_DATA = (".lock", "icsl.json", "metrics.json", "pyvenv.cfg")
"""A folder that holds one of these is a run, a model or a Python environment."""


def recognise(path: Path, encoding: str) -> str | None:
    """The format of a file or three-file folder, by its ending and then its first lines."""
    if path.is_dir():
        return (
            "three-file" if any((path / name).is_file() for name in three_file.NAMES[:2]) else None
        )
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        raise UserError(f"{path} is a workbook. Save its sheet as CSV UTF-8, and give that file.")
    named = BY_SUFFIX.get(suffix)
    if not path.is_file() or named in ("rasa-yaml", "conll"):
        return named  # Looking into a pipe would use up its start.
    if named == ANY_JSON:
        check_size(path, LARGEST_DOCUMENT)
    head = [line for line in read_head(path, encoding) if line.strip()]
    if named == "csv":
        return "conll" if not table.recognises(head) and conll.recognises(head) else named
    first = head[0].strip() if head else ""
    is_record = re.match(r'\{\s*"', first) and (
        all(line.lstrip().startswith("{") for line in head[1:3])
        if head[1:]
        else not re.match(r'\{\s*"[^"]*"\s*:\s*[\[{]|.*"intents"\s*:\s*\{', first)
    )
    if named == "jsonl" or is_record:
        is_massive = any(f'"{key}"' in first.lower() for key in massive.MARKED_KEYS)
        return "massive" if is_massive else "jsonl"
    if named or re.match(r'[\[{]\s*$|\{\s*"|\[\s*\{', first):
        return ANY_JSON
    if any(re.match(r"nlu:\s*$|- intent:", line) for line in head):
        return "rasa-yaml"
    for name, module in (("word-tag", word_tag), ("csv", table), ("conll", conll)):
        if module.recognises(head):
            return name
    return None


def candidates(folder: Path) -> Iterator[Path]:
    """The files and three-file folders under a folder that may hold data, in order of name."""
    seen = 0
    for place, folders, files in os.walk(folder, followlinks=True):
        if (seen := seen + 1 + len(files)) > MOST_FILES:
            raise UserError(
                f"{folder} holds over {MOST_FILES:,} files, which is the limit. Give the folder "
                "that holds just the data."
            )
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        if any(name in files for name in three_file.NAMES[:2]):
            yield Path(place)
        elif Path(place) != folder and any(name in files for name in _NOT_DATA):
            folders.clear()
        else:
            paths = (
                Path(place, name) for name in sorted(files) if not name.startswith((".", "~$"))
            )
            yield from (path for path in paths if path.suffix.lower() in _DATA_SUFFIXES)
