"""CSV and TSV, as spreadsheets save them: a text column, which may hold markup, and an intent."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from icsl_jax.data.formats import markup, records
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.lines import LONGEST_LINE, read_head, read_lines
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError

COLUMNS = {
    "text": (
        *("text", "utterance", "sentence", "query", "example", "phrase", "training phrase"),
        *("message", "question", "utt"),
    ),
    "intent": ("intent", "intent name", "intent label", "label", "category", "class"),
    "split": ("split", "partition"),
}
"""The titles that a column may have, the likeliest first. A final s makes no difference."""


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    titles: list[str]
    columns: dict[str, int]


def recognises(head: Sequence[str]) -> bool:
    header = _find_header(head)
    return header is not None and "intent" in header.columns


def read(path: Path, encoding: str, into: Document) -> None:
    file, head = str(path), read_head(path, encoding)
    if (header := _find_header(head)) is None:
        first = next((line for line in head if line.strip()), "")
        raise UserError(
            f"{file} has no header with a text column; it starts {first[:80]!r}. Put a row with "
            "the titles text and intent above the data."
        )
    used = header.columns.values()
    into.pass_over(
        f'the column "{title}"' for i, title in enumerate(header.titles) if title and i not in used
    )
    if any(re.search(r"\w", line) for line in head[: header.line - 1]):
        into.pass_over(["the rows above the header"])
    found = []
    for line, cells in _rows(path, encoding, header):
        if not any(cells) or cells[: len(header.titles)] == header.titles:
            continue
        with into.at(file, line):
            found.append(_utterance(cells, header, file, line, into))
    # A sheet with no markup at all says nothing about slots.
    is_marked = any(utterance.slots for utterance in found)
    into.utterances += found if is_marked else [replace(u, slots=None) for u in found]


def _utterance(cells: list[str], header: Header, file: str, line: int, into: Document) -> Utterance:
    if any(cells[len(header.titles) :]):
        raise ValueError(
            f"the row has {len(cells)} cells, and the header {len(header.titles)}. Put quotes "
            f"around a text that holds {header.separator!r}"
        )
    row = {key: cells[i] if i < len(cells) else "" for key, i in header.columns.items()}
    if not row["text"]:
        raise ValueError("the row has no text. Give it one, or delete the row")
    if "\n" in row["text"]:
        into.remark("a quoted text runs over several lines", f"{file}:{line}")
    text, slots = markup.parse(row["text"], f"{file}:{line}", into)
    intent, split = records.clean_intent(row.get("intent")), records.clean_split(row.get("split"))
    return Utterance(text, intent, slots, file=file, line=line, split=split)


def _rows(path: Path, encoding: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line and its cells."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    lines = islice(read_lines(path, encoding), header.line, None)
    reader = _reader((_requoted(line, header.separator) for _, line in lines), header.separator)
    line = header.line + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}:{line}: a quote here is not closed where its cell ends ({error}). Put quotes "
            'around the whole cell, and write a quote inside it as "".'
        ) from None


def _requoted(line: str, separator: str) -> str:
    """A line with its end, less spaces after a closing quote, which the strict reader refuses."""
    blank = " " if separator == "\t" else "[ \t]"
    pattern = rf'("[^"]*+(?:""[^"]*+)*+")(?:{blank}+(?={re.escape(separator)}|$))?'
    return (re.sub(pattern, r"\1", line) if '"' in line else line) + "\n"


def _reader(lines: Iterable[str], separator: str) -> "csv.Reader":  # type: ignore[name-defined]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _find_header(head: Sequence[str]) -> Header | None:
    """The first row that names a text and an intent column, or else only a text column."""
    headers = []
    for line, text in enumerate(head, 1):
        for separator in ",;\t|":
            try:
                titles = [
                    cell.strip()
                    for cell in next(_reader([_requoted(text, separator)], separator), [])
                ]
            except csv.Error:
                continue
            while titles and not titles[-1]:
                titles.pop()
            names = [" ".join(re.findall(r"[^\W_]+", t.lower())).removesuffix("s") for t in titles]
            columns = {
                key: names.index(found[0])
                for key, known in COLUMNS.items()
                if (found := [n for name in known if (n := name.removesuffix("s")) in names])
            }
            if "text" in columns:
                headers.append(Header(line, separator, titles, columns))
    return min(
        headers, key=lambda h: ("intent" not in h.columns, h.line, -len(h.titles)), default=None
    )
