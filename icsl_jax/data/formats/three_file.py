"""A folder of `seq.in` (words), `seq.out` (tags) and `label` (intents), one utterance a line."""

import re
from pathlib import Path

from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.lines import read_lines
from icsl_jax.data.formats.records import from_words
from icsl_jax.errors import UserError

NAMES = ("seq.in", "seq.out", "label")


def read(folder: Path, encoding: str, into: Document) -> None:
    if missing := [name for name in NAMES if not (folder / name).is_file()]:
        raise UserError(
            f"{folder} lacks {' and '.join(missing)}. It needs all of {', '.join(NAMES)}."
        )
    columns = [_without_blank_end(list(read_lines(folder / name, encoding))) for name in NAMES]
    if len({len(column) for column in columns}) > 1:
        # Lines no longer pair by number, so blank ones carry no meaning.
        columns = [[entry for entry in column if entry[1].strip()] for column in columns]
    if len({len(column) for column in columns}) > 1:
        counts = ", ".join(
            f"{name} has {len(column)}" for name, column in zip(NAMES, columns, strict=True)
        )
        raise UserError(
            f"{folder}: the files differ in their number of lines: {counts}. Each needs one line "
            "for each utterance."
        )

    file = str(folder / "seq.in")
    for (number, text), (tags_number, tag_line), (label_number, label) in zip(
        *columns, strict=True
    ):
        tags = tag_line.split()
        words = _split_words(text, len(tags))
        if len(words) != len(tags):
            into.refuse(
                f"{file}:{number} has {len(words)} words, but {folder / 'seq.out'}:{tags_number} "
                f"has {len(tags)} tags. Give each word one tag."
            )
        elif words and not label.strip():
            into.refuse(f"{folder / 'label'}:{label_number} is empty. Give the line an intent.")
        elif label.strip() and not words:
            into.refuse(
                f"{file}:{number} is empty, but has an intent. Give it words, or remove it from "
                "all three files."
            )
        elif words:
            into.utterances.append(from_words(words, tags, label, file, number))


def _without_blank_end(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    while lines and not lines[-1][1].strip():
        lines.pop()
    return lines


def _split_words(text: str, tag_count: int) -> list[str]:
    words = text.split()
    if len(words) != tag_count:
        # A no-break space, as in "10 000", may be meant as part of its word.
        unbroken = re.findall(r"[^ \t]+", text)
        words = unbroken if len(unbroken) == tag_count else words
    return words
