"""CSV and TSV: a text column, an intent, and slots as markup in the text or in a column of tags.

The header is searched for, since it also tells the separator and may have other rows above it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from icsl_jax.data.formats import cells, markup
from icsl_jax.data.formats.columns import ADVICE, Columns, usual
from icsl_jax.data.formats.document import Document, NotDataError
from icsl_jax.data.formats.fields import clean_intent, clean_split, from_words, is_tag
from icsl_jax.data.formats.lines import first_line, read_head, read_lines
from icsl_jax.data.record import Utterance

SAMPLE = 200
"""The rows by which a column of tags is told."""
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
    has_labels = "intent" in header.columns or usual("tags", header.titles)
    return bool(has_labels or columns.among(header.titles))


def read(path: Path, encoding: str, into: Document) -> None:
    file, head = str(path), read_head(path, encoding)
    if (header := _find_header(head, into.columns)) is None:
        raise NotDataError(
            file,
            "has no header with a text column",
            f"Put the titles text and intent above the data, or name the columns with {ADVICE}.",
            first_line(path, encoding),
        )
    into.columns.found |= into.columns.among(header.titles).keys()
    above = head[: max(header.line - 1, 0)]
    if any(re.search(r"\w", line) for line in above):
        into.ignore(["the rows above the header"])
    lines = (line for _, line in islice(read_lines(path, encoding), header.line, None))
    not_data = [[], _filled(header.titles)]
    if any(line.startswith(FENCE) for line in above):
        not_data.append([FENCE])
    rows = (
        (line, row)
        for line, row in cells.rows(lines, header.separator, file, header.line + 1)
        if _filled(row) not in not_data
    )
    sample = list(islice(rows, SAMPLE))
    tags = _tag_column([row for _, row in sample], header)
    header = replace(header, columns=_field_columns(header.titles, into.columns, tags))
    unused = set(range(len(header.titles))).difference(header.columns.values())
    into.ignore(f'the column "{header.titles[i]}"' for i in sorted(unused) if header.titles[i])
    found, untitled = [], {i for i in unused if not header.titles[i]}
    for line, row in chain(sample, rows):
        for index in [i for i, cell in enumerate(row) if cell and i in untitled]:
            into.ignore([f"the column {index + 1}, which has no title ({path.name}:{line})"])
            untitled.remove(index)
        with into.at(file, line):
            found.append(_utterance(row, header, file, line, into))
    if not header.line and _may_be_titles(found):
        what = "the first row is read as data. If it holds titles, give those to --columns"
        into.warn(what, found[0].place)
    # A sheet with no markup at all says nothing about slots.
    has_slots = "tags" in header.columns or any(utterance.slots for utterance in found)
    into.utterances += found if has_slots else [replace(u, slots=None) for u in found]


def _utterance(row: list[str], header: Header, file: str, line: int, into: Document) -> Utterance:
    if any(row[len(header.titles) :]):
        raise ValueError(
            f"the row has {len(row)} cells, and the {'header' if header.line else 'others'} "
            f"{len(header.titles)}. Put quotes around a text that holds {header.separator!r}"
        )
    fields = {name: _cell(row, index) for name, index in header.columns.items()}
    text, intent = fields["text"], clean_intent(fields.get("intent"))
    split = clean_split(fields.get("split"))
    if not text:
        raise ValueError("the row has no text. Give it one, or delete the row")
    if "\n" in text:
        into.warn("a quoted text runs over several lines", f"{file}:{line}")
    if fields.get("tags"):
        words, typed = _items(text), None if _is_list(text) else text
        utterance = from_words(words, _items(fields["tags"]), intent, file, line, into, typed)
        return replace(utterance, split=split)
    text, slots = markup.parse_either(text, f"{file}:{line}", into)
    is_unknown = "tags" in fields and not slots
    return Utterance(text, intent, None if is_unknown else slots, file=file, line=line, split=split)


def _find_header(head: Sequence[str], columns: Columns) -> Header | None:
    """The first row that names a text and an intent column, or else only a text column."""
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


def _field_columns(
    titles: Sequence[str], columns: Columns, tags: int | None = None
) -> dict[str, int]:
    """Each field's column: the one that the user named, or else one with a usual title."""
    found = ({} if tags is None else {"tags": tags}) | columns.among(titles)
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
    is_usual = {name: usual(name, (titles[index],)) for name, index in found.items()}
    return (
        is_named
        or bool(is_usual["text"])
        or all(usual(name, titles) for name in ("text", "intent"))
    )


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


def _tag_column(rows: Sequence[list[str]], header: Header) -> int | None:
    """It is told by its cells, since a title such as `labels` or `tags` can mean anything."""
    text = header.columns["text"]
    lengths = [len(_items(_cell(row, text))) for row in rows]
    for index in (*usual("tags", header.titles), *reversed(range(len(header.titles)))):
        column = (_items(_cell(row, index)) for row in rows)
        filled = [(length, each) for length, each in zip(lengths, column, strict=True) if each]
        tags = [tag for _, each in filled for tag in each]
        if index == text or not tags:
            continue
        share = sum(map(is_tag, tags)) / len(tags)
        is_aligned = 2 * sum(length == len(each) for length, each in filled) > len(filled)
        if (is_aligned and share > 0.2) or (len(tags) > len(filled) and share > 0.5):
            return index
    return None


def _items(cell: str) -> list[str]:
    """What stands between spaces, or the items of a list as a data frame writes one."""
    if not _is_list(cell):
        return cell.split()
    items = re.findall(r"""'((?:[^'\\]|\\.)*+)'?|"((?:[^"\\]|\\.)*+)"?""", cell)
    return [re.sub(r"""\\(['"\\])""", r"\1", single or double) for single, double in items]


def _is_list(cell: str) -> bool:
    return cell[:2] in ("['", '["') and cell[-2:] in ("']", '"]')


def _may_be_titles(found: Sequence[Utterance]) -> bool:
    """Whether the first row is unlike the others: its intent, if any, is not theirs."""
    return bool(found) and not any(u.intent and u.intent == found[0].intent for u in found[1:])


def _cell(row: Sequence[str], index: int) -> str:
    return row[index] if index < len(row) else ""


def _filled(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell]
