"""The cells of CSV and TSV, as spreadsheets save them and as people type them."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import cache

from icsl_jax.data.formats.lines import LONGEST_LINE
from icsl_jax.errors import UserError

SEPARATORS = ",;\t|"
_FORMULA = re.compile(r"'*[=+@-]")
"""With any apostrophes of its own, so that reading takes off only the one that writing added."""


def rows(
    lines: Iterable[str], separator: str, file: str, start: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line and its cells. The lines are numbered from `start`."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader(
        (_requoted(line, separator) + "\n" for line in lines),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
    )
    line = start
    try:
        for cells in reader:
            yield line, [_unguarded(cell.strip()) for cell in cells]
            line = start + reader.line_num
    except csv.Error as error:
        raise UserError(
            f"{file}:{line}: a quote here is not closed where its cell ends ({error}). Put quotes "
            'around the whole cell, and write a quote inside it as "".'
        ) from None


def of_line(line: str, separator: str) -> list[str]:
    """The cells of a line that is a whole row, or else none."""
    try:
        return next(rows([line], separator, "", 1))[1]
    except UserError:
        return []


def guarded(cell: str) -> str:
    """With the apostrophe that stops a spreadsheet from running it as a formula."""
    is_formula = _FORMULA.match(cell) or cell.lstrip().startswith(("=", "+", "@", "-"))
    return f"'{cell}" if is_formula else cell


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _requoted(line: str, separator: str) -> str:
    """Without spaces around quoted cells, and with quotes around those that only open with one."""

    def cell(match: re.Match[str]) -> str:
        return match[1] or '"' + match[2].replace('"', '""') + '"'

    return _quote_at_start(separator).sub(cell, line) if '"' in line else line


@cache
def _quote_at_start(separator: str) -> re.Pattern[str]:
    end, blank = re.escape(separator), " " if separator == "\t" else "[ \t]"
    quoted = r'"[^"]*+(?:""[^"]*+)*+"'
    typed = rf'"[^"{end}]++"(?!")[^{end}]*+'
    # Most programs write tabs with no quoting, so there even a lone quote is text.
    typed += r'|"[^"\t]++(?=\t)' if separator == "\t" else '(?<!")'
    return re.compile(rf"(?<![^{end}]){blank}*+(?:({quoted}){blank}*+(?={end}|$)|({typed}))")
