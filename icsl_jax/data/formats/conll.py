"""CoNLL: a line for each word, and a blank line after each utterance.

xSID writes `number, word, intent, tag` between tabs, under comments such as `# intent = name`.
MixSNIPS writes `word tag`, and then the intents on a line of their own.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from icsl_jax.data.formats import records
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.lines import read_lines

UNKNOWN = "_"
_TAG = r"(?:O|[BIESLU]-\S+)"
_HASHTAG_ROW = re.compile(rf"#\S*\s+{_TAG}\s*")
_ROW = re.compile(rf"\s*(?:\d+\t[^\t]*\t[^\t]*\t(?:{_TAG}|_)|\S+[ \t]+{_TAG})\s*")
_COMMENT = re.compile(r"#\s*([\w-]+)\s*[=:] ?(.*)")
_USED_COMMENTS = ("text", "intent", "split")


def recognises(head: Sequence[str]) -> bool:
    rows = [line for line in head if len(line.split()) > 1 and not line.startswith("#")]
    return 2 * sum(bool(_ROW.fullmatch(row)) for row in rows) > len(rows)


def read(path: Path, encoding: str, into: Document) -> None:
    file = str(path)
    for is_block, lines in groupby(read_lines(path, encoding), lambda line: bool(line[1].strip())):
        if is_block:
            _read_block(list(lines), file, into)


def _read_block(block: list[tuple[int, str]], file: str, into: Document) -> None:
    comments, pairs, intents = {}, [], []
    for number, line in block:
        is_numbered = bool(re.match(r"\s*\d+\t[^\t]*\t.*\S", line))
        cells = [cell.strip() for cell in line.strip().split("\t")]
        cells = cells if is_numbered or len(cells) == 2 else line.split()
        if line.startswith("#") and not _HASHTAG_ROW.fullmatch(line):
            comment = _COMMENT.match(line)
            comments[comment[1].lower() if comment else ""] = comment[2] if comment else ""
        elif is_numbered and len(cells) == 4 and cells[3]:
            pairs.append((cells[1], cells[3]))
            intents.append(cells[2])
        elif len(cells) == 2:
            pairs.append((cells[0], cells[1]))
        elif len(cells) == 1 and pairs and not intents and number == block[-1][0]:
            intents.append(cells[0])
        else:
            into.refuse(
                f"{file}:{number} is neither `word tag`, nor number, word, intent and tag between "
                "tabs, nor an intent between its words and a blank line."
            )
            return
    into.pass_over(
        f"the comment {key}" if key else "comments" for key in comments if key not in _USED_COMMENTS
    )
    with into.at(file, block[0][0]):
        words, tags = records.without_empty_words(pairs)
        text = comments["text"].strip() if "text" in comments else None
        if not words:
            if text is not None:
                raise ValueError("this text has no words under it. Remove the blank line after it")
            return
        intents += [comments["intent"].strip()] if "intent" in comments else []
        if len(named := set(intents) - {UNKNOWN, ""}) > 1:
            raise ValueError(
                f"the utterance has the intents {' and '.join(sorted(named))}. Put a blank line "
                "between utterances, or join several intents with #"
            )
        if text is not None and not records.words_cover(text, words):
            into.remark(
                "`# text` is not the words below it, which are used", f"{file}:{block[0][0]}"
            )
            text = None
        is_unknown = set(tags) == {UNKNOWN}
        utterance = records.from_words(
            words,
            None if is_unknown else ["O" if tag == UNKNOWN else tag for tag in tags],
            next(iter(named), None),
            file,
            block[0][0],
            text,
        )
        into.utterances.append(replace(utterance, split=records.clean_split(comments.get("split"))))
