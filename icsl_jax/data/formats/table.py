"""CSV and TSV, whose rows are records under the header's titles.

The header is searched for, since it also tells the separator and may have other rows above it.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress, count, islice, zip_longest
from pathlib import Path

from icsl_jax.data.formats import cells, records, top
from icsl_jax.data.formats.columns import ADVICE, Columns, bare, usual
from icsl_jax.data.formats.document import Document, NotDataError, Row
from icsl_jax.data.formats.lines import first_line, read_head, read_lines
from icsl_jax.errors import UserError

FENCE = "```"
"""A sheet that was copied from Markdown stands between two of these."""


@dataclass(frozen=True)
class Header:
    line: int
    """0 if the sheet has none, and its columns are named by position."""
    separator: str
    titles: tuple[str, ...]
    columns: dict[str, int]


def recognises(head: Sequence[str], columns: Columns) -> bool:
    header = _find_header(head, columns)
    if header is None:
        return False
    has_labels = "intent" in header.columns or usual("tags", header.titles) or _tree_rows(head)
    return bool(has_labels or "entitie" in map(bare, header.titles) or columns.among(header.titles))


def read(path: Path, encoding: str, into: Document) -> None:
    file, head = str(path), read_head(path, encoding)
    if (header := _find_header(head, into.columns)) is None:
        raise NotDataError(
            file,
            "has no header with a text column",
            f"Put the titles text and intent above the data, or name the columns with {ADVICE}.",
            first_line(path, encoding),
        )
    above = head[: max(header.line - 1, 0)]
    if any(re.search(r"\w", line) for line in above):
        into.ignore(["the rows above the header"])
    not_data = [[], _filled(header.titles)]
    if any(line.startswith(FENCE) for line in above):
        not_data.append([FENCE])
    keys = list(_names_by_key(header.titles))
    named = {field: keys[i] for field, i in into.columns.among(header.titles).items()}
    into.columns.found |= named.keys()
    if not header.line:
        named["text"] = keys[header.columns["text"]]

    def read_rows(as_typed: int | None = None) -> Iterator[cells.Numbered]:
        lines = (line for _, line in islice(read_lines(path, encoding), header.line, None))
        for line, row in cells.rows(lines, header.separator, header.line + 1, as_typed):
            if isinstance(row, ValueError) or _filled(row) not in not_data:
                yield line, row

    @cache
    def all_cells() -> set[str]:
        return {cell for _, row in read_rows() if isinstance(row, list) for cell in row}

    def reader(as_typed: int | None) -> records.Reader:
        return records.Reader(
            lambda: _records(read_rows(as_typed), header, all_cells), file, into, named
        )

    first_lines = cache(lambda: _first_lines(read_rows()))
    sheet = reader(None)
    # Offsets count the spaces before a text, unless every cell has some.
    has_spans = any(keys.index(key) in first_lines() for key in sheet.layout.spans)
    if has_spans and f"{header.separator} " not in head[header.line - 1]:
        sheet = reader(keys.index(sheet.layout.text))
    for key in sheet.read():
        index = keys.index(key)
        if title := header.titles[index]:
            into.ignore([f'the column "{title}"'])
        elif line := first_lines().get(index):
            into.ignore([f"the column {index + 1}, which has no title ({path.name}:{line})"])
    if not header.line and "intent" in header.columns:
        _check_first_row(into)


def _first_lines(rows: Iterable[cells.Numbered]) -> dict[int, int]:
    """For each column that is not empty, the line of the first row that has something in it."""
    found: dict[int, int] = {}
    for line, row in rows:
        for column in compress(count(), row) if isinstance(row, list) else ():
            found.setdefault(column, line)
    return found


def _names_by_key(titles: Sequence[str]) -> dict[str, str]:
    """A column whose title is blank or taken goes by its position, and has no name."""
    names = {}
    for position, title in enumerate(titles, 1):
        key = title.lower() or f"column {position}"
        if key in names:
            names[f"column {position}, {key}"] = ""
        else:  # `Domain` and `ID` are how people head a column. `userId` is a name.
            names[key] = key if title.isupper() or title.istitle() else title
    return names


def _records(
    rows: Iterable[cells.Numbered], header: Header, all_cells: Callable[[], set[str]]
) -> Iterator[Row]:
    """An empty cell is NaN, as it is in a data frame."""
    names = _names_by_key(header.titles)
    for line, row in rows:
        if isinstance(row, ValueError):
            yield Row(line, row)
        elif fault := _fault(row, header, all_cells):
            yield Row(line, ValueError(fault))
        else:
            padded = zip_longest(names, row[: len(names)])
            yield Row(line, {key: cell or math.nan for key, cell in padded}, names=names)


def _fault(row: Sequence[str], header: Header, all_cells: Callable[[], set[str]]) -> str | None:
    separator = header.separator
    if any(row[len(header.titles) :]):
        return (
            f"the row has {len(row)} cells, and the {'header' if header.line else 'others'} "
            f"{len(header.titles)}. Put quotes around a text that holds {separator!r}"
        )
    text = "".join(row[header.columns["text"] :][:1])
    if "\n" not in text or len(header.titles) == 1:
        return None
    # Two stray quotes make one cell of the rows between them.
    (first, *others), known = text.split("\n"), all_cells()
    after, before = first.rpartition(separator)[2], others[-1].partition(separator)[0]
    ends_as_row = separator in first and (after in known or re.fullmatch(r"[^\W\d][\w#]*", after))
    if (after and ends_as_row) or (before and separator in others[-1] and before in known):
        return (
            f"a quote opens here and closes on a later line, with {len(others)} more rows in one "
            'text. Put quotes around the whole cell, and write a quote inside it as ""'
        )
    return None


def _check_first_row(into: Document) -> None:
    """Where positions name the columns, titles can be told only by being no other row's intent."""
    found, counts = into.utterances, Counter(u.intent for u in into.utterances)
    if not found or counts[found[0].intent] > 1:
        return
    if 20 * sum(count == 1 for count in counts.values()) <= len(found):
        raise UserError(
            f"{found[0].place}: the first row seems to hold titles, since no other has the intent "
            f"{found[0].intent!r}. Give those titles to --columns, or put a header above the row."
        )
    what = "the first row is read as data. If it holds titles, give those to --columns"
    into.warn(what, found[0].place)


def _find_header(head: Sequence[str], columns: Columns) -> Header | None:
    """The first row that names a text and an intent column, or else only a text column."""
    trees, first = _tree_rows(head), next(filter(str.strip, head), "")
    if trees and any(map(top.is_tree, first.split("\t"))) and "text" not in columns.named:
        return Header(0, "\t", ("",) * len(trees[0]), {"text": top.text_column(trees)})
    headers = []
    for separator in cells.SEPARATORS:
        above: tuple[str, ...] = ()
        for line, text in enumerate(head, 1):
            titles = tuple(cells.of_line(text, separator))
            found = _field_columns(titles, columns)
            # A row of data can hold a word such as "question".
            is_data = "intent" not in found and sum(map(bool, above)) >= max(len(titles), 2)
            if "text" in found and not is_data and _has_titles(titles, found, columns):
                headers.append(Header(line, separator, titles, found))
            above = titles if any(titles) else above
    if not headers and trees and not any(map(top.is_tree, first.split("\t"))):
        titles = tuple(cells.of_line(first, "\t"))  # Above trees, a row with none is the header.
        found = {"text": top.text_column(trees)} | columns.among(titles)
        if len(titles) == len(trees[0]):
            return Header(head.index(first) + 1, "\t", titles, found)
    if not headers and isinstance(columns.named.get("text"), int):
        return _without_titles(head, columns)
    return min(
        headers,
        key=lambda h: (
            -len(columns.among(h.titles)),
            "intent" not in h.columns,
            h.line,
            -sum(map(bool, h.titles)),
        ),
        default=None,
    )


def _tree_rows(head: Sequence[str]) -> list[list[str]]:
    """The rows of TOP or MTOP, which may have no header."""
    rows = [row for line in head if any(map(top.is_tree, row := line.split("\t")))]
    return rows if 2 * len(rows) >= len(head) else []


def _field_columns(titles: Sequence[str], columns: Columns) -> dict[str, int]:
    """Each field's column: the one that the user named, or else one with a usual title."""
    found = columns.among(titles)
    for name in ("text", "intent", "split"):
        free = [index for index in usual(name, tuple(titles)) if index not in found.values()]
        if free and name not in found:
            found[name] = free[0]
    return found


def _has_titles(titles: tuple[str, ...], found: dict[str, int], columns: Columns) -> bool:
    """Any row has a column at a position, so positions alone do not make it a header."""
    if not isinstance(columns.named.get("text"), int):
        return True
    is_named = any(isinstance(columns.named[name], str) for name in columns.among(titles))
    is_usual = bool(usual("text", (titles[found["text"]],)))
    return is_named or is_usual or all(usual(name, titles) for name in ("text", "intent"))


def _without_titles(head: Sequence[str], columns: Columns) -> Header | None:
    """With the separator that gives most rows one width that has all the named positions."""
    least = max(position for position in columns.named.values() if isinstance(position, int))
    widths = Counter(
        (separator, len(row))
        for separator in "\t|;,"  # On a tie, the one that texts hold least often.
        for line in head
        if any(row := cells.of_line(line, separator)) and len(row) >= max(least, 2)
    )
    if not widths and least > 1:
        return None
    separator, width = widths.most_common(1)[0][0] if widths else ("\t", 1)
    return Header(0, separator, ("",) * width, columns.among([""] * width))


def _filled(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell.strip()]
