"""Reading utterances from files and folders, in any format."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from icsl_jax.config.settings import FORMATS
from icsl_jax.data.formats import (
    conll,
    json_documents,
    jsonl,
    massive,
    rasa_yaml,
    table,
    three_file,
    word_tag,
)
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.lines import LARGEST_FILE, check_size, read_lines
from icsl_jax.data.formats.recognition import ANY_JSON, candidates, recognise
from icsl_jax.data.formats.records import split_in_name
from icsl_jax.data.record import Utterance, plain
from icsl_jax.errors import UserError, raise_problems, suggest

logger = logging.getLogger(__name__)
_ADVICE = f"Name its format with --format: {', '.join(FORMATS)}."
_MOST_NAMES_LISTED = 30
_READERS: dict[str, Callable[[Path, str, Document], None]] = {
    "jsonl": jsonl.read,
    "massive": massive.read,
    "slurp": massive.read,
    "rasa-yaml": rasa_yaml.read,
    "csv": table.read,
    "conll": conll.read,
    "word-tag": word_tag.read,
    "three-file": three_file.read,
}


def read(
    path: str | os.PathLike[str], encoding: str = "utf-8", *, format: str | None = None
) -> list[Utterance]:
    """Every utterance of a file, or of the files in a folder, in order."""
    return read_document(Path(path), encoding, format).utterances


def read_document(path: Path, encoding: str, format: str | None = None) -> Document:
    format = None if format == "auto" else format
    if format and format not in FORMATS:
        raise UserError(f"There is no format {format}. {suggest(format, FORMATS)}")
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a data file, or a folder of them.")
    document = Document()
    if path.is_dir():
        _read_folder(path, encoding, format, document)
    elif path.name in three_file.NAMES and recognise(path.parent, encoding):
        raise UserError(f"{path} is one of three files. Give their folder, {path.parent}.")
    elif not _read_one(path, encoding, format, document):
        raise UserError(f"{path} is not in a format that is recognised. {_ADVICE}")
    raise_problems(document.problems)
    if not document.utterances:
        held = f" It has only: {_listed(document.unused)}." if document.unused else ""
        raise UserError(f"{path} holds no utterances.{held}")
    _warn(path, document)
    if document.synonyms:
        document.utterances = [_with_canonical(u, document.synonyms) for u in document.utterances]
    return document


def stream_texts(path: Path, encoding: str, format: str | None) -> Iterable[Utterance]:
    """The utterances of a data file, or the lines of any other. Files are read as they are used."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a text file with one utterance a line.")
    found = format or recognise(path, encoding)
    if found == "jsonl" and not path.is_dir():
        return _stream_records(path, encoding)
    if found not in (None, "text") or path.is_dir():
        return read(path, encoding, format=format)
    return (Utterance(line) for _, line in read_lines(path, encoding))


def _stream_records(path: Path, encoding: str) -> Iterator[Utterance]:
    document = Document()
    for utterance in jsonl.each_line(path, encoding, document, jsonl.from_record):
        raise_problems(document.problems)
        yield utterance
    raise_problems(document.problems)


def _read_one(path: Path, encoding: str, format: str | None, into: Document) -> bool:
    """Whether it was in a known format."""
    check_size(path, LARGEST_FILE)
    format = "three-file" if path.is_dir() else format or recognise(path, encoding)
    if format in _READERS:
        _READERS[format](path, encoding, into)
        return True
    return format is not None and json_documents.read(
        path, encoding, into, None if format == ANY_JSON else format
    )


def _read_folder(folder: Path, encoding: str, format: str | None, into: Document) -> None:
    """A file's path gives its split, unless its records give their own."""

    def split_of(path: Path) -> str | None:
        return split_in_name(str(path.relative_to(folder)))

    in_order = sorted(
        candidates(folder), key=lambda path: [None, "train", "dev", "test"].index(split_of(path))
    )
    for path in in_order:
        before, split = len(into.utterances), split_of(path)
        if not _read_one(path, encoding, format, into):
            into.pass_over([f"the file {path.relative_to(folder)} (no known format)"])
        if split:
            into.utterances[before:] = [
                u if u.split else replace(u, split=split) for u in into.utterances[before:]
            ]


def _warn(path: Path, document: Document) -> None:
    if document.unused:
        logger.warning("Not used from %s: %s.", path, _listed(document.unused))
    for remark, places in document.remarks.items():
        more = f" (and {len(places) - 1} more)" if places[1:] else ""
        logger.warning("%s%s: %s.", places[0], more, remark)


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _MOST_NAMES_LISTED} more" * (len(names) > _MOST_NAMES_LISTED)
    return ", ".join(names[:_MOST_NAMES_LISTED]) + more


def _with_canonical(utterance: Utterance, synonyms: dict[str, str]) -> Utterance:
    if not utterance.slots:
        return utterance
    slots = (
        replace(slot, canonical=slot.canonical or synonyms.get(plain(slot.value)))
        for slot in utterance.slots
    )
    return replace(utterance, slots=tuple(slots))
