"""Text files as numbered lines."""

import codecs
import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from icsl_jax.errors import UserError

LONGEST_LINE = 1_000_000
"""Characters. A longer line is a file of another kind, and is rejected before it fills memory."""
LARGEST_FILE = 2 * 10**9
"""Bytes, for data that is held in memory."""
LARGEST_DOCUMENT = 200 * 10**6
"""Bytes, for JSON and YAML, which are parsed whole."""
_HEAD_LINES, _HEAD_WIDTH = 50, 4000
_UNDECODED = re.compile("[\0\udc00-\udcff]")
"""Zero too, since UTF-16 without its mark is valid UTF-8."""


def _mark_byte(error: Any) -> tuple[str, int]:
    """As surrogateescape, which gives up on the bytes under 128 that UTF-16 can fail at."""
    return chr(0xDC00 + error.object[error.start]), error.end


codecs.register_error("icsl_jax", _mark_byte)


def check_size(path: Path, limit: int) -> None:
    if (size := path.stat().st_size) > limit:
        raise UserError(
            f"{path} has {size / 1e6:,.0f} MB, over the limit of {limit / 1e6:,.0f} MB for its "
            "format. Split it into several files in a folder."
        )


def read_text(path: Path, encoding: str, longest: int = LONGEST_LINE) -> str:
    check_size(path, LARGEST_DOCUMENT)
    return "\n".join(line for _, line in read_lines(path, encoding, longest))


def read_head(path: Path, encoding: str) -> list[str]:
    """The starts of the first lines, to tell a format by."""
    longest = LARGEST_DOCUMENT if path.suffix.lower() == ".json" else LONGEST_LINE
    with closing(read_lines(path, encoding, longest)) as lines:
        return [line[:_HEAD_WIDTH] for _, line in islice(lines, _HEAD_LINES)]


def first_line(path: Path, encoding: str) -> str:
    """What an error shows of a file. A pipe's start is gone by then."""
    return next(filter(str.strip, read_head(path, encoding) if path.is_file() else []), "")


def is_blank(path: Path, encoding: str) -> bool:
    """A large file is left to its reader, which has its own limits."""
    if not path.is_file() or path.stat().st_size > LONGEST_LINE:
        return False
    with closing(read_lines(path, encoding)) as lines:
        return not any(line.strip() for _, line in lines)


def read_lines(
    path: Path, encoding: str, longest: int = LONGEST_LINE
) -> Generator[tuple[int, str]]:
    try:
        stream = path.open("rb")
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    with stream:
        yield from decode_lines(stream, str(path), encoding, longest)


def decode_lines(
    stream: BinaryIO, name: str, encoding: str, longest: int = LONGEST_LINE
) -> Iterator[tuple[int, str]]:
    """Lines counted from 1, without their ends. Only LF, CR and CRLF end a line."""
    try:
        text = io.TextIOWrapper(stream, encoding, errors="icsl_jax")
    except LookupError:
        raise UserError(f"There is no encoding {encoding}. Try utf-8, cp1252 or utf-16.") from None
    try:
        for number, line in enumerate(iter(lambda: text.readline(longest + 1), ""), 1):
            line = line.removesuffix("\n").removeprefix("\ufeff")
            if len(line) > longest:
                raise UserError(
                    f"{name}:{number}: the line is over the limit of {longest:,} characters. "
                    "Put each utterance on its own line."
                )
            if byte := _UNDECODED.search(line):
                before = line[max(byte.start() - 20, 0) : byte.start()]
                after = f" after {before!r}" if before else ""
                sign = f"the byte 0x{ord(byte[0]) % 256:02X}{after} shows"
                raise _not_text(name, number, sign, encoding)
            yield number, line
    except UnicodeError:  # UTF-16 and UTF-32 refuse a file without their mark as a whole.
        raise _not_text(name, 1, "the first bytes show", encoding) from None


def _not_text(name: str, line: int, sign: str, encoding: str) -> UserError:
    return UserError(
        f"{name}:{line}: {sign} that {Path(name).name} is not {encoding.upper()} text. Save it as "
        "UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
    )
