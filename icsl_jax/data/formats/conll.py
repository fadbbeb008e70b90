"""CoNLL: a line for each word, and a blank line after each utterance.

xSID writes `number, word, intent, tag` between tabs, under comments such as `# intent = name`.
MixSNIPS writes `word tag`, and then the intents on a line of their own. Others put the tag first,
or have more columns.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice, pairwise
from pathlib import Path

from icsl_jax.data.formats import extra, literals
from icsl_jax.data.formats.columns import Columns, usual
from icsl_jax.data.formats.document import Document, NotDataError
from icsl_jax.data.formats.fields import clean_split, from_words, is_tag
from icsl_jax.data.formats.lines import first_line, read_lines

SAMPLE = 500
"""The utterances by which the columns are told."""
UNKNOWN = "_"
_COMMENT = re.compile(r"#\s*([\w-]+)\s*[=:] ?(.*)")
_USED_COMMENTS = ("text", "intent", "split")
Cells = list[str]


@dataclass
class Block:
    """The lines of one utterance."""

    line: int
    comments: dict[str, str] = field(default_factory=dict)
    rows: dict[int, Cells] = field(default_factory=dict)
    """By the number of their line."""
    lines: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ColumnRoles:
    """Which columns hold the words, the tags and the intent."""

    width: int
    word: int
    tag: int
    intent: int | None
    unused: tuple[int, ...]
    fit: float
    """The share of rows that have this width, and a tag that is spelt as one."""


def recognises(head: Iterable[str]) -> bool:
    roles = _find_roles(list(_blocks(enumerate(head, 1))), Columns())
    return roles is not None and roles.fit > 0.5


def read(path: Path, encoding: str, into: Document) -> None:
    file, blocks = str(path), _blocks(read_lines(path, encoding))
    sample = list(islice(blocks, SAMPLE))
    if (roles := _find_roles(sample, into.columns)) is None:
        raise NotDataError(
            file,
            "has no column of words with one of tags",
            "CoNLL has a word and a tag such as O or B-city on each line. Name another format with "
            "--format, or the columns as in --columns text=1,tags=2.",
            first_line(path, encoding),
        )
    into.columns.found |= into.columns.among([""] * roles.width).keys() - {"split"}
    into.ignore(f"the column {index + 1}" for index in roles.unused)
    is_xsid = (roles.width, roles.intent) == (4, 2)
    if roles.intent is not None and not is_xsid and "intent" not in into.columns.named:
        into.warn(f"column {roles.intent + 1} is taken for the intent", file)
    intent_lines, count = [], 0
    for block in chain(sample, blocks):
        into.ignore(
            f"the comment {key}" if key else "comments"
            for key in block.comments
            if key not in _USED_COMMENTS
        )
        _restore_blank_words(block, roles)
        intent = None
        if len(block.rows) > 1 and roles.intent is None and len(block.rows[max(block.rows)]) == 1:
            number, (intent,) = block.rows.popitem()
            intent_lines.append((number, intent, block.line))
        count += bool(block.rows)
        _read_block(block, intent, roles, file, into)
    are_few, bad = 2 * len(intent_lines) <= count, set()
    for number, intent, opening in intent_lines:
        if are_few or intent == "O" or re.match("[BI]-", intent):
            why = "the other blocks have no intent" if are_few else "it is spelt as a tag"
            into.reject(
                f"{file}:{number}: {intent!r} stands alone, and is no intent, since {why}. Give "
                "the line a word and a tag."
            )
            bad.add(opening)
    into.utterances = [u for u in into.utterances if u.line not in bad]


def _restore_blank_words(block: Block, roles: ColumnRoles) -> None:
    """Data that is split by character has a row for each space, which looks a cell short."""
    for number, cells in block.rows.items():
        line = block.lines[number]
        edge = (
            line[: len(line) - len(line.lstrip())] if not roles.word else line[len(line.rstrip()) :]
        )
        if len(cells) == roles.width - 1 and (len(edge) > 1 or edge == "\t"):
            restored = [*cells[: roles.word], "", *cells[roles.word :]]
            block.rows[number] = restored if is_tag(restored[roles.tag]) else cells


def _read_block(
    block: Block, intent: str | None, roles: ColumnRoles, file: str, into: Document
) -> None:
    for number, cells in block.rows.items():
        if len(cells) != roles.width:
            into.reject(
                f"{file}:{number} is neither a row of {roles.width} columns, as the others are, "
                f"nor an intent between its words and a blank line: {' '.join(cells)[:60]!r}."
            )
            return
    rows, comments = block.rows.values(), block.comments
    with into.at(file, block.line):
        text = comments["text"].strip() if "text" in comments else None
        if not any(row[roles.word] for row in rows):
            if text is not None:
                raise ValueError("this text has no words under it. Remove the blank line after it")
            return
        intents = {intent, comments.get("intent", "").strip()}
        intents |= {row[roles.intent] for row in rows} if roles.intent is not None else set()
        if len(named := sorted(name for name in intents if name and name != UNKNOWN)) > 1:
            raise ValueError(
                f"the utterance has the intents {' and '.join(named)}. Put a blank line between "
                "utterances, or join several intents with #"
            )
        tags = [row[roles.tag] for row in rows]
        utterance = from_words(
            [row[roles.word] for row in rows],
            None if set(tags) == {UNKNOWN} else ["O" if tag == UNKNOWN else tag for tag in tags],
            next(iter(named), None),
            file,
            block.line,
            into,
            text,
        )
        others = ((key, literals.parse_or_keep(v.strip() or None)) for key, v in comments.items())
        fields = extra.kept(others, into)
        split = clean_split(comments.get("split"))
        into.utterances.append(replace(utterance, split=split, extra=fields))


def _blocks(lines: Iterable[tuple[int, str]]) -> Iterator[Block]:
    is_first = True
    for is_filled, group in groupby(lines, lambda line: bool(line[1].strip())):
        block = None
        for number, line in group if is_filled else ():
            block, cells = block or Block(number), _cells(line)
            if _is_comment(line, cells, block):
                key, value = match.groups() if (match := _COMMENT.match(line)) else ("", "")
                block.comments[key.lower()] = value
            elif cells[0] != "-DOCSTART-" and not (is_first and _is_header(cells)):
                block.rows[number], block.lines[number] = cells, line
            is_first = False
        if block:
            yield block


def _cells(line: str) -> Cells:
    """Between tabs a word may hold spaces, and in a numbered row it may be empty."""
    cells = [cell.strip() for cell in line.strip().split("\t")]
    if len(cells) > 2 and cells[0].isdecimal():
        return cells
    if len(cells) == 1:  # A no-break space parts cells only where nothing else does.
        cells = [cell.strip() for cell in line.split(" ")] if " " in cells[0] else line.split()
    return [cell for cell in cells if cell]


def _is_comment(line: str, cells: Cells, block: Block) -> bool:
    """A word such as `#1` starts as a comment does."""
    if not line.startswith("#"):
        return False
    if _COMMENT.match(line) and len(cells) > 2 and "\t" not in line:
        return True
    above = next(reversed(block.rows.values()), [])
    is_like_above = len(cells) == len(above) and cells[0] != "#" and not _COMMENT.match(line)
    return not (is_like_above or (len(cells) > 1 and is_tag(cells[-1])))


def _is_header(cells: Cells) -> bool:
    return bool(usual("text", tuple(cells)) and usual("tags", tuple(cells)))


def _find_roles(sample: Sequence[Block], columns: Columns) -> ColumnRoles | None:
    """There is none unless one column holds tags and another words."""
    widths = Counter(len(row) for block in sample for row in block.rows.values() if len(row) > 1)
    if not widths:
        return None
    width = widths.most_common(1)[0][0]
    blocks = [[row for row in block.rows.values() if len(row) == width] for block in sample]
    cells = list(zip(*(row for block in blocks for row in block), strict=True))
    named = columns.among([""] * width)
    is_numbered = width > 2 and all(re.fullmatch(r"\d+([-.]\d+)?", cell) for cell in cells[0])
    free = [i for i in range(1 if is_numbered else 0, width) if i not in named.values()]

    shares = [_share_of_tags(column) for column in cells]
    # Of several, as in CoNLL-2003's chunks and entities, the last is meant.
    tag = named.get("tags", max(free, key=lambda i: (min(shares[i], 0.9), i), default=0))
    has_ids = all(cell.isdecimal() or cell == UNKNOWN for cell in cells[tag])
    word = named.get("text", next((i for i in free if i != tag), tag))
    if word == tag or not (shares[tag] or has_ids or "tags" in named):
        return None
    is_xsid = is_numbered and width == 4
    are_numbers = all(re.fullmatch(r"[\d.]+", cell) for cell in cells[word])
    is_label_list = are_numbers and len(cells[word]) > 1 and not is_xsid
    if is_label_list or 2 * sum(" " in cell for cell in cells[word]) > len(cells[word]):
        return None

    rest = [i for i in free if i not in (word, tag) and set(cells[i]) - {UNKNOWN, "-"}]
    constant = [i for i in rest if _is_constant(blocks, i, is_numbered)]
    if not is_xsid:
        constant = [i for i in constant if not _are_ids(cells[i], sum(map(bool, blocks)))]
    intent = named.get("intent", constant[0] if len(constant) == 1 else None)
    has_no_slots = is_xsid and set(cells[tag]) == {UNKNOWN}
    fit = (1 if has_no_slots else shares[tag]) * len(cells[tag]) / widths.total()
    return ColumnRoles(width, word, tag, intent, tuple(i for i in rest if i != intent), fit)


def _are_ids(column: Sequence[str], sentences: int) -> bool:
    """Whether it numbers the sentences, as with 7 or `doc_7`."""
    stems = {cell.rstrip("0123456789") for cell in column}
    return any(map(str.isdecimal, column)) or len(stems) == 1 < sentences == len(set(column))


def _share_of_tags(column: Sequence[str]) -> float:
    """`0` and `_` count only beside real tags, since other columns are full of them."""
    spelt = sum(map(is_tag, column))
    return spelt and (spelt + sum(cell in ("0", UNKNOWN) for cell in column)) / len(column)


def _is_constant(blocks: Sequence[Sequence[Cells]], column: int, is_numbered: bool) -> bool:
    """Whether a word's neighbour nearly always has the same, as with an intent."""
    same = [
        first[column] == second[column]
        for block in blocks
        for first, second in pairwise(block)
        if not (is_numbered and second[0] == block[0][0])
    ]
    return sum(same) >= 0.9 * len(same)
