"""JSON Lines, which has a record on each line."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from icsl_jax.data.formats import records
from icsl_jax.data.formats.document import Document, Row
from icsl_jax.data.formats.lines import read_lines
from icsl_jax.errors import UserError

_DOCUMENT = re.compile(r"\s*(\[\s*([\[{]|$)|\{\s*$)")


def read(path: Path, encoding: str, into: Document) -> None:
    read_rows = partial(rows, path, encoding)
    # A pipe can be read only once.
    records.read(read_rows if path.is_file() else list(read_rows()).__iter__, str(path), into)


def rows(path: Path, encoding: str) -> Iterator[Row]:
    filled = ((number, line) for number, line in read_lines(path, encoding) if line.strip())
    for index, (number, line) in enumerate(filled):
        if index == 0 and _DOCUMENT.match(line):
            raise UserError(
                f"{path}:{number}: this starts one JSON document, not JSON Lines. Give the file "
                "the ending .json, or put each record on one line."
            )
        yield Row(number, _decode(line))


def _decode(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        return ValueError(
            f"not JSON ({error.msg}, column {error.colno}). Each line must be one whole record"
        )
    except RecursionError:
        return ValueError("the JSON is nested too deeply to be a record")
    except ValueError as error:  # A number of thousands of digits.
        return error
