"""Formats with one utterance a line, as words with a tag each.

`word-tag` and `bos-eos` have the tags on that line, and `three-file` and `nemo` in another file.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from icsl_jax.data.bio import OUTSIDE
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.fields import clean_intent, from_words, is_tag, split_words
from icsl_jax.data.formats.lines import read_lines
from icsl_jax.data.record import INTENT_SEPARATOR, Utterance
from icsl_jax.errors import UserError

THREE_FILES = WORDS, TAGS, INTENTS = ("seq.in", "seq.out", "label")
_WORD_TAG_END = re.compile(r":[^\s:]+[ \t]+<=>")
_WORD_WITH_TAG = re.compile(
    # A word may hold a no-break space, or have a space before its colon.
    r"(?=\S)(?:[^\s:]++[^\S \t]++)*+(?:(?:\d++(?::\d\d)++|[^\s:]++)\s++(?=:[^\s:]++(?!\S)))?\S*"
)
_BOS_EOS_LINE = re.compile(r"\s*BOS\s(.*\s)EOS\s+(\S.*)")
_NEMO_INTENTS, _NEMO_SLOTS = "dict.intents.csv", "dict.slots.csv"
_NEMO_ROW = re.compile(r"(.*\s)(\d+(?:,\d+)*)")


def is_word_tag(head: Sequence[str]) -> bool:
    return any(map(_WORD_TAG_END.search, head))


def read_word_tag(path: Path, encoding: str, into: Document) -> None:
    """`word:tag word:tag <=> intent`."""
    file = str(path)
    for number, line in read_lines(path, encoding):
        if not line.strip():
            continue
        tagged, arrow, intent = line.rpartition("<=>")
        # Words may hold colons, and tags may not.
        parts = [token.rpartition(":") for token in _WORD_WITH_TAG.findall(tagged)]
        if not (arrow and intent.strip() and any(word for word, _, _ in parts)):
            into.reject(f"{file}:{number} is not of the form `word:tag ... <=> intent`.")
        elif untagged := [word + tag for word, colon, tag in parts if not (colon and tag)]:
            into.reject(f"{file}:{number}: {untagged[0]!r} has no tag. Write it as word:tag.")
        else:
            words, _, tags = zip(*parts, strict=True)
            with into.at(file, number):
                stripped = [word.strip() for word in words]
                into.utterances.append(from_words(stripped, tags, intent, file, number, into))


def is_bos_eos(head: Sequence[str]) -> bool:
    return 2 * sum(bool(_BOS_EOS_LINE.match(line)) for line in head) > len(head)


def read_bos_eos(path: Path, encoding: str, into: Document) -> None:
    """`BOS to oslo EOS`, a tab, and then `O O B-city flight`.

    In the common copy of ATIS, BOS has a tag and the intent stands in the place of EOS's. Other
    copies give BOS no tag, give EOS one, or have no intents.
    """
    file, rows = str(path), []
    for number, line in read_lines(path, encoding):
        if match := _BOS_EOS_LINE.match(line):
            tags = match[2].split()
            intent = None if is_tag(tags[-1]) else tags.pop()
            rows.append((number, match[1], tags, intent))
        elif line.strip():
            into.reject(f"{file}:{number} is not of the form `BOS words EOS`, tags and an intent.")
    if not rows:
        return
    # Only the other lines can tell a missing tag from a copy in which BOS has none.
    extras = Counter(len(tags) - len(text.split()) + (not intent) for _, text, tags, intent in rows)
    has_intents = 2 * sum(bool(intent) for *_, intent in rows) > len(rows)
    markers = max((1, 0, 2), key=lambda count: extras[count + (not has_intents)])
    for number, text, tags, intent in rows:
        with into.at(file, number):
            if bool(intent) != has_intents:
                raise ValueError(
                    f"the line ends in {intent or tags[-1]}, but the others end in "
                    + ("an intent" if has_intents else "a tag")
                )
            for place, marker in ((0, "BOS"), (-1, "EOS"))[:markers]:
                if tags and (tag := tags.pop(place)) != OUTSIDE:
                    raise ValueError(f"{marker} has the tag {tag}. Give each word one tag")
            words = split_words(text, len(tags))
            into.utterances.append(from_words(words, tags, intent, file, number, into))


def has_three_files(folder: Path) -> bool:
    return (folder / WORDS).is_file() or (folder / TAGS).is_file()


def read_three_files(folder: Path, encoding: str, into: Document) -> None:
    """`seq.in` has the words. Tags are unknown without `seq.out`, and intents without `label`."""
    file = str(folder / WORDS)
    for row in _three_file_rows(folder, encoding):
        (number, text), tagged, labelled = row[WORDS], row.get(TAGS), row.get(INTENTS)
        tags = tagged[1].split() if tagged else []
        words = split_words(text, len(tags))
        intent = labelled[1].strip() if labelled else None
        if tagged and len(words) != len(tags):
            into.reject(
                f"{file}:{number} has {len(words)} words, but {folder / TAGS}:{tagged[0]} "
                f"has {len(tags)} tags. Give each word one tag."
            )
        elif words and labelled and not intent:
            into.reject(f"{folder / INTENTS}:{labelled[0]} is empty. Give the line an intent.")
        elif intent and not words:
            # Published copies of Banking77 have a few.
            into.warn("a line with an intent and no words is left out", f"{file}:{number}")
        elif words and tagged:
            with into.at(folder / TAGS, tagged[0]):
                into.utterances.append(from_words(words, tags, intent, file, number, into))
        elif words:
            into.utterances.append(
                Utterance(text.strip(), clean_intent(intent), file=file, line=number)
            )


def _three_file_rows(folder: Path, encoding: str) -> list[dict[str, tuple[int, str]]]:
    """Each utterance's line in each of the files that are there."""
    names = [name for name in THREE_FILES if (folder / name).is_file()]
    if WORDS not in names or len(names) < 2:
        raise UserError(
            f"{folder} has only {' and '.join(names)}. It needs {WORDS}, and {TAGS} or {INTENTS} "
            "or both."
        )
    columns = [list(read_lines(folder / name, encoding)) for name in names]
    for column in columns:
        while column and not column[-1][1].strip():
            column.pop()
    if len({len(column) for column in columns}) > 1:
        # Lines no longer pair by number, so blank ones carry no meaning.
        columns = [[entry for entry in column if entry[1].strip()] for column in columns]
    if len({len(column) for column in columns}) > 1:
        counts = ", ".join(
            f"{name} has {len(column)}" for name, column in zip(names, columns, strict=True)
        )
        raise UserError(
            f"{folder}: the files differ in their number of lines: {counts}. Each needs one line "
            "for each utterance."
        )
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def is_nemo(path: Path) -> bool:
    has_dictionary = path.suffix == ".tsv" and path.with_name(_NEMO_INTENTS).is_file()
    return has_dictionary and not is_nemo_companion(path)


def is_nemo_companion(path: Path) -> bool:
    """Whether this is read with the sentences, or is one of the counts that NeMo leaves there."""
    name = path.name
    is_named = name in (_NEMO_INTENTS, _NEMO_SLOTS) or name.endswith(("_slots.tsv", "_stats.tsv"))
    return is_named and path.with_name(_NEMO_INTENTS).is_file()


def read_nemo(path: Path, encoding: str, into: Document) -> None:
    """`train.tsv` has sentences with the ids of intents, and `train_slots.tsv` those of tags.

    An id is a line of `dict.intents.csv` or `dict.slots.csv`, counted from 0.
    """
    files = [path, *map(path.with_name, (f"{path.stem}_slots.tsv", _NEMO_INTENTS, _NEMO_SLOTS))]
    if missing := [file.name for file in files if not file.is_file()]:
        raise UserError(f"{path} is read with {' and '.join(missing)}. Put that beside it.")
    rows, tag_rows, intents, tags = (
        [(number, line.strip()) for number, line in read_lines(file, encoding) if line.strip()]
        for file in files
    )
    rows = rows[1:] if rows and not _NEMO_ROW.fullmatch(rows[0][1]) else rows  # The header.
    if len(rows) != len(tag_rows):
        raise UserError(
            f"{path} has {len(rows)} sentences, but {files[1]} has {len(tag_rows)} lines. Each "
            "needs one line for each utterance."
        )
    for (number, row), (_, tag_row) in zip(rows, tag_rows, strict=True):
        with into.at(path, number):
            if not (match := _NEMO_ROW.fullmatch(row)):
                raise ValueError("the line must be a sentence, a tab and the id of its intent")
            words, intent_ids = split_words(match[1], len(tag_row.split())), match[2].split(",")
            intent = INTENT_SEPARATOR.join(_names_of_ids(intent_ids, intents, _NEMO_INTENTS))
            named = _names_of_ids(tag_row.split(), tags, _NEMO_SLOTS)
            into.utterances.append(from_words(words, named, intent, str(path), number, into))


def _names_of_ids(ids: Sequence[str], lines: Sequence[tuple[int, str]], source: str) -> list[str]:
    if wrong := [each for each in ids if not each.isdecimal() or int(each) >= len(lines)]:
        raise ValueError(f"{source} has the ids 0 to {len(lines) - 1}, and no {wrong[0]}")
    return [lines[int(each)][1] for each in ids]
