"""Rasa 1's Markdown: a list of examples under each heading such as `## intent:greet`."""

import re
from collections.abc import Iterator
from pathlib import Path

from icsl_jax.data.formats import markup
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.lines import read_lines
from icsl_jax.errors import UserError

_HEADING = re.compile(r"#{2,}\s*(intent|synonym|regex|lookup)\s*:\s*(\S.*)", re.IGNORECASE)


def recognises(path: Path, encoding: str) -> bool:
    """Whether it opens with such a heading. Stories and documents do not."""
    for _, line in _lines(path, encoding):
        if _HEADING.fullmatch(line) or not line.startswith("#"):
            return line.startswith("#")
    return False


def read(path: Path, encoding: str, into: Document) -> None:
    file, kind, title = str(path), "", ""
    for number, line in _lines(path, encoding):
        with into.at(file, number):
            if heading := _HEADING.fullmatch(line):
                kind, title = heading[1].lower(), heading[2]
            elif line.startswith("#") and not (kind and re.match(r"##(?!#)|#+\s*intent\b", line)):
                into.pass_over(["other headings"])
            elif line.startswith("#") or not kind:
                raise ValueError("write a heading here, as `## intent:NAME` or `## synonym:VALUE`")
            elif kind in markup.UNUSED_ITEMS:
                into.pass_over([markup.UNUSED_ITEMS[kind]])
            elif kind == "lookup" and line[0] not in "-*+":
                into.pass_over([f"the lookup {title}'s file; list its values in its place"])
            elif line[0] not in "-*+":
                raise ValueError("an example must be on one line, which starts with `- `")
            elif example := line[1:].strip():
                markup.add_example(kind, title, example, file, number, into)


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Those that hold more than comments, which may run over several lines."""
    opened = 0
    for number, line in read_lines(path, encoding):
        kept = []
        for part in re.split("(<!--|-->)", line):
            if part == ("-->" if opened else "<!--"):
                opened = 0 if opened else number
            elif not opened:
                kept.append(part)
        if text := "".join(kept).strip():
            yield number, text
    if opened:
        raise UserError(f"{path}:{opened}: this comment never ends. Close it with -->.")
