"""Reading utterances from files and folders, in any format.

`recognition` names a file's format, that format's reader adds to a `Document`, and `plausibility`
then judges the result. Bad lines are collected, and raised together at the end.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from icsl_jax.config.keys import FORMATS
from icsl_jax.data import synonyms
from icsl_jax.data.formats import (
    folder,
    in_memory,
    intents,
    json_lines,
    plausibility,
    records,
    tagged_lines,
)
from icsl_jax.data.formats.columns import Columns
from icsl_jax.data.formats.document import EMPTY, BadLinesError, Document, NotDataError
from icsl_jax.data.formats.lines import LARGEST_FILE, check_size, first_line, is_blank, read_lines
from icsl_jax.data.formats.recognition import READERS, recognise
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError, raise_problems, suggest

logger = logging.getLogger(__name__)
_ADVICE = (
    f"Name its format with --format: {', '.join(FORMATS)}. Name a sheet's fields with --columns."
)
ColumnNames = str | Mapping[str, str | int] | None


def read_document(
    path: Path,
    encoding: str,
    format: str | None = None,
    columns: ColumnNames = None,
    *,
    wants_labels: bool = True,
    skips_bad_lines: bool = False,
    takes_plain_text: bool = False,
) -> Document:
    format = None if format == "auto" else format
    if format and format not in FORMATS:
        raise UserError(f"There is no format {format}. {suggest(format, FORMATS)}")
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a data file, or a folder of them.")
    options = (wants_labels, skips_bad_lines, path.is_dir(), takes_plain_text)
    document = Document(Columns.parse(columns), *options)
    if path.is_dir():
        folder.read(
            path, format, lambda file, known: _read_one(file, encoding, known, document), document
        )
    elif path.name in tagged_lines.THREE_FILES and tagged_lines.has_three_files(path.parent):
        raise UserError(f"{path} is one of three files. Give their folder, {path.parent}.")
    else:
        _read_one(path, encoding, format, document)
    if document.problems and not skips_bad_lines:
        raise BadLinesError(document.problems)
    return _checked(document, path)


def read_records(source: object, title: str, columns: ColumnNames = None) -> Document:
    document = Document(Columns.parse(columns))
    # That error's advice is for files.
    with suppress(BadLinesError), plausibility.judging(title, document):
        in_memory.read(source, title, document)
    raise_problems(document.problems)
    return _checked(document, title)


def _checked(document: Document, source: Path | str) -> Document:
    if not document.utterances:
        held = f" It has only: {document.name_unused()}." if document.unused else ""
        raise UserError(f"{source} holds no utterances.{held}")
    if missing := document.columns.missing():
        held = f" What is not used: {document.name_unused()}." if document.unused else ""
        raise UserError(f"{source} has no column or key for {' and '.join(missing)}.{held}")
    if document.wants_labels:
        intents.part_listed_sets(document)
    _log_warnings(source, document)
    return document


def stream_texts(
    path: Path, encoding: str, format: str | None, columns: ColumnNames = None
) -> Iterable[Utterance]:
    """The utterances of a data file, or the lines of any other. Files are read as they are used."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a text file with one utterance a line.")
    document = Document(Columns.parse(columns), wants_labels=False)
    if not path.is_dir():
        found = format or recognise(path, encoding, document.columns)
        if found == "jsonl":
            return _stream_records(path, encoding, document)
        if found == "text" or not (found or columns):
            return (Utterance(line) for _, line in read_lines(path, encoding))
    return read_document(path, encoding, format, columns, wants_labels=False).utterances


def _stream_records(path: Path, encoding: str, document: Document) -> Iterator[Utterance]:
    for utterance in records.stream(json_lines.rows(path, encoding), str(path), document):
        raise_problems(document.problems)
        document.warnings.clear()  # They are about labels, and would grow with the file.
        yield utterance
    raise_problems(document.problems)


def _read_one(path: Path, encoding: str, format: str | None, into: Document) -> None:
    check_size(path, LARGEST_FILE)
    format = "three-file" if path.is_dir() else format or recognise(path, encoding, into.columns)
    # NeMo's reader names the empty file's companion, whose lines would be lost.
    if format != "nemo" and is_blank(path, encoding):
        raise NotDataError(path, EMPTY, "Give a file that holds utterances.")
    # Any other file in a folder is more likely a note, and named columns mean a sheet.
    is_text = path.suffix.lower() == ".txt" or not (into.is_folder or into.columns.named)
    if format is None and into.takes_plain_text and is_text:
        lines = ((number, line) for number, line in read_lines(path, encoding) if line.strip())
        into.utterances += (Utterance(line, file=str(path), line=number) for number, line in lines)
        return
    if format is None:
        seen = first_line(path, encoding) if path.suffix.lower() != ".md" else ""
        raise NotDataError(path, "is in no known format", _ADVICE, seen)
    with plausibility.judging(path, into):
        READERS[format].read(path, encoding, into)


def _log_warnings(source: Path | str, document: Document) -> None:
    if document.unused:
        are_kept = any(utterance.extra for utterance in document.utterances)
        note = " Other fields stay with their records, and are not learnt." if are_kept else ""
        logger.warning("Not used from %s: %s.%s", source, document.name_unused(), note)
    for listed in (document.synonyms, list(synonyms.marked(document.utterances))):
        for each in synonyms.ambiguous(listed):
            document.warn("a synonym stands for two values, so a model gives neither", each.place)
    for warning, places in document.warnings.items():
        more = f" (and {len(places) - 1} more)" if places[1:] else ""
        logger.warning("%s%s: %s.", places[0], more, warning)
