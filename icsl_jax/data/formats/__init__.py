"""Reading utterances from files and folders, in any format."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from icsl_jax.config.settings import FORMATS
from icsl_jax.data.formats import (
    bos_eos,
    conll,
    folder,
    in_memory,
    json_documents,
    jsonl,
    massive,
    nemo,
    plausibility,
    rasa_markdown,
    rasa_yaml,
    table,
    three_file,
    word_tag,
)
from icsl_jax.data.formats.columns import Columns
from icsl_jax.data.formats.document import EMPTY, Document, NotDataError
from icsl_jax.data.formats.json_record import from_record
from icsl_jax.data.formats.lines import LARGEST_FILE, check_size, first_line, is_blank, read_lines
from icsl_jax.data.formats.recognition import ANY_JSON, recognise
from icsl_jax.data.record import Utterance
from icsl_jax.data.synonyms import Synonyms
from icsl_jax.errors import UserError, raise_problems, suggest

logger = logging.getLogger(__name__)
_ADVICE = (
    f"Name its format with --format: {', '.join(FORMATS)}. Name a sheet's fields with --columns."
)
_READERS: dict[str, Callable[[Path, str, Document], None]] = {
    "jsonl": jsonl.read,
    "massive": massive.read,
    "slurp": massive.read,
    "rasa-yaml": rasa_yaml.read,
    "rasa-md": rasa_markdown.read,
    "csv": table.read,
    "conll": conll.read,
    "word-tag": word_tag.read,
    "bos-eos": bos_eos.read,
    "three-file": three_file.read,
    "nemo": nemo.read,
}
ColumnNames = str | Mapping[str, str | int] | None


def read(
    path: str | os.PathLike[str],
    encoding: str = "utf-8",
    *,
    format: str | None = None,
    columns: ColumnNames = None,
) -> list[Utterance]:
    """Every utterance of a file, or of the files in a folder, in order."""
    return read_document(Path(path), encoding, format, columns).with_canonicals()


def read_document(
    path: Path, encoding: str, format: str | None = None, columns: ColumnNames = None
) -> Document:
    format = None if format == "auto" else format
    if format and format not in FORMATS:
        raise UserError(f"There is no format {format}. {suggest(format, FORMATS)}")
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a data file, or a folder of them.")
    document = Document(Columns.parse(columns))
    if path.is_dir():
        folder.read(
            path, format, lambda file, known: _read_one(file, encoding, known, document), document
        )
    elif path.name in three_file.NAMES and three_file.recognises(path.parent):
        raise UserError(f"{path} is one of three files. Give their folder, {path.parent}.")
    else:
        _read_one(path, encoding, format, document)
    return _checked(document, path)


def read_records(records: object, title: str, columns: ColumnNames = None) -> Document:
    document = Document(Columns.parse(columns))
    in_memory.read(records, title, document)
    if not document.problems:
        plausibility.check(document.utterances, document)
    return _checked(document, title)


def _checked(document: Document, source: Path | str) -> Document:
    raise_problems(document.problems)
    if not document.utterances:
        held = f" It has only: {document.name_unused()}." if document.unused else ""
        raise UserError(f"{source} holds no utterances.{held}")
    if missing := document.columns.missing():
        held = f" What is not used: {document.name_unused()}." if document.unused else ""
        raise UserError(f"{source} has no column or key for {' and '.join(missing)}.{held}")
    _warn(source, document)
    return document


def stream_texts(
    path: Path, encoding: str, format: str | None, columns: ColumnNames = None
) -> Iterable[Utterance]:
    """The utterances of a data file, or the lines of any other. Files are read as they are used."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a text file with one utterance a line.")
    document = Document(Columns.parse(columns))
    found = format or recognise(path, encoding, document.columns)
    if found == "jsonl" and not path.is_dir():
        return _stream_records(path, encoding, document)
    if found not in (None, "text") or path.is_dir() or (columns and not found):
        return read(path, encoding, format=format, columns=columns)
    return (Utterance(line) for _, line in read_lines(path, encoding))


def _stream_records(path: Path, encoding: str, document: Document) -> Iterator[Utterance]:
    for utterance in jsonl.each_line(path, encoding, document, from_record):
        raise_problems(document.problems)
        document.remarks.clear()  # They are about labels, and would grow with the file.
        yield utterance
    raise_problems(document.problems)


def _read_one(path: Path, encoding: str, format: str | None, into: Document) -> None:
    check_size(path, LARGEST_FILE)
    format = "three-file" if path.is_dir() else format or recognise(path, encoding, into.columns)
    utterances, problems = len(into.utterances), len(into.problems)
    into.tags.clear()
    # NeMo's reader names the empty file's companion, whose lines would be lost.
    if format != "nemo" and is_blank(path, encoding):
        raise NotDataError(path, EMPTY, "Give a file that holds utterances.")
    if format is None:
        seen = first_line(path, encoding) if path.suffix.lower() != ".md" else ""
        raise NotDataError(path, "is in no known format", _ADVICE, seen)
    if format in _READERS:
        _READERS[format](path, encoding, into)
    else:
        json_documents.read(path, encoding, into, None if format == ANY_JSON else format)
    if len(into.problems) == problems:
        plausibility.check(into.utterances[utterances:], into)


def _warn(source: Path | str, document: Document) -> None:
    if document.unused:
        logger.warning("Not used from %s: %s.", source, document.name_unused())
    marked = Synonyms.marked_in(document.utterances)
    for u in document.utterances if marked.by_slot else ():
        if any(
            s.canonical not in (None, marked.canonical(s.label, s.value)) for s in u.slots or ()
        ):
            document.remark("a value is marked as another further on, which is used", u.place)
    for remark, places in document.remarks.items():
        more = f" (and {len(places) - 1} more)" if places[1:] else ""
        logger.warning("%s%s: %s.", places[0], more, remark)
