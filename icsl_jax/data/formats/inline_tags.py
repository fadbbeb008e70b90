"""One utterance a line, as `word:tag word:tag <=> intent`."""

import re
from pathlib import Path

from icsl_jax.data.formats.lines import read_lines
from icsl_jax.data.formats.records import from_words
from icsl_jax.errors import raise_problems
from icsl_jax.schema import Utterance

ARROW = "<=>"
_LINE_END = re.compile(rb":[^\s:]+[ \t]+<=>")


def recognises(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(_LINE_END.search(stream.read(4096)))


def read(path: Path, encoding: str) -> list[Utterance]:
    utterances, problems, file = [], [], str(path)
    for number, line in read_lines(path, encoding):
        if not line.strip():
            continue
        tagged, arrow, intent = line.rpartition(ARROW)
        # Words may hold colons, and tags may not.
        parts = [token.rpartition(":") for token in tagged.split()]
        if not (arrow and intent.strip() and any(word for word, _, _ in parts)):
            problems.append(f"{file}:{number} is not of the form `word:tag ... {ARROW} intent`.")
        elif untagged := [word + tag for word, colon, tag in parts if not (colon and tag)]:
            problems.append(f"{file}:{number}: {untagged[0]!r} has no tag. Write it as word:tag.")
        else:
            utterances.append(from_words(*_without_empty_words(parts), intent, file, number))
    raise_problems(problems)
    return utterances


def _without_empty_words(parts: list[tuple[str, str, str]]) -> tuple[list[str], list[str]]:
    """An empty word is what a double space became. If it opened a slot, the next word does."""
    words, tags, opened = [], [], None
    for word, _, tag in parts:
        if opened and tag == f"I{opened[1:]}":
            tag = opened
        opened = tag if not word and tag.startswith("B-") else None
        if word:
            words.append(word)
            tags.append(tag)
    return words, tags
