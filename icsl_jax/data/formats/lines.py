"""Text files as numbered lines."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from icsl_jax.errors import UserError

LONGEST_LINE = 1_000_000
"""Characters. A longer line is a file of another kind, and is refused before it fills memory."""


def read_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    try:
        stream = path.open("rb")
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    with stream:
        yield from decode_lines(stream, str(path), encoding)


def decode_lines(stream: BinaryIO, name: str, encoding: str) -> Iterator[tuple[int, str]]:
    """Lines counted from 1, without their ends. Only LF, CR and CRLF end a line."""
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise UserError(f"There is no encoding {encoding}. Try utf-8, cp1252 or utf-16.") from None
    text = io.TextIOWrapper(stream, encoding)
    try:
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
            line = line.removesuffix("\n").removeprefix("\ufeff")
            if len(line) > LONGEST_LINE:
                raise UserError(
                    f"{name}:{number}: the line is over the limit of {LONGEST_LINE:,} characters. "
                    "Put each utterance on its own line."
                )
            yield number, line
    except UnicodeError:
        raise UserError(
            f"{name} is not {encoding.upper()} text. Save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        ) from None
