"""The trees of TOP, TOPv2 and MTOP, as in `[IN:GET_WEATHER rain in [SL:LOCATION Oslo ] ]`.

The root is the intent, and the slots right under it are the slots. A "decoupled" tree has only
the words that are in slots, and MTOP gives their offsets in another column.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from icsl_jax.data.formats import spans
from icsl_jax.data.formats.document import Document, SlotError
from icsl_jax.data.formats.fields import in_order, make_slot
from icsl_jax.data.record import Slot

_OPENING = re.compile(r"\[\s?(?:IN|SL):([\w.-]+)", re.IGNORECASE)
_ROOT = re.compile(r"\s*\[\s?IN:\w", re.IGNORECASE)
_TOKEN = re.compile(rf"{_OPENING.pattern}|\]|[^\s\]]+", re.IGNORECASE)
_NOT_TEXT = re.compile(r"\d*$|\[?IN:|\d+:\d+:|\{")
_OFFSETS = re.compile(r"(\d{1,9}):(\d{1,9}):SL:([\w.-]+)")


@dataclass
class _Branch:
    label: str
    start: int
    end: int = 0
    """They count the tree's words."""
    is_nested: bool = False


def is_tree(value: Any) -> bool:
    return isinstance(value, str) and bool(_ROOT.match(value))


def text_column(rows: Sequence[Sequence[str]]) -> int:
    """In rows with no header. It is the longest that is no id, label or tree, or else the tree."""
    lengths = [
        sum(len("".join(cell.split())) for cell in column if not _NOT_TEXT.match(cell))
        for column in zip(*rows, strict=False)
    ]
    trees = (index for index, cell in enumerate(rows[0]) if is_tree(cell))
    return lengths.index(max(lengths)) if any(lengths) else next(trees, 0)


def parse(
    tree: str, text: str | None, cells: Iterable[Any], into: Document
) -> tuple[str, str, tuple[Slot, ...]]:
    """The text, the intent and the slots. With no text, the tree's words are one."""
    intent, words, branches = _flattened(tree)
    text = " ".join(words) if text is None else text
    is_nested = any(branch.is_nested for branch in branches)
    if is_nested:
        into.ignore(["the intents and slots that are nested in a slot"])
    letters, offsets = spans.squeezed(text)
    if letters == spans.squeezed("".join(words))[0] and all(b.start < b.end for b in branches):
        before = [0, *accumulate(map(len, words))]
        slots = (
            make_slot(text, offsets[before[b.start]], offsets[before[b.end] - 1] + 1, b.label)
            for b in branches
        )
        return text, intent, in_order(slots)
    values = [(b.label, " ".join(words[b.start : b.end])) for b in branches]
    if placed := _by_offsets(text, values, cells):
        return text, intent, placed
    if is_nested:
        raise SlotError(
            "a slot holds an intent, and the tree lacks the words around it. Give the whole tree"
        )
    return text, intent, spans.by_value(text, values)


def _by_offsets(
    text: str, values: Sequence[tuple[str, str]], cells: Iterable[Any]
) -> tuple[Slot, ...]:
    """From a cell such as `6:9:SL:WHO,14:19:SL:WHEN`, if it agrees with the tree."""
    if len(values) > spans.MOST_VALUES:
        return ()
    cell = next((c for c in cells if isinstance(c, str) and _OFFSETS.match(c)), "")
    unplaced = [(label, set(value.lower().split())) for label, value in values]
    slots = []
    for start, end, label in _OFFSETS.findall(cell):
        held = text[int(start) : int(end)].lower()
        fits = (v for v in unplaced if v[0] == label and all(word in held for word in v[1]))
        if int(end) > len(text) or not (value := next(fits, None)):
            return ()
        unplaced.remove(value)
        slots.append(make_slot(text, int(start), int(end), label))
    return () if unplaced else in_order(slots)


def _flattened(tree: str) -> tuple[str, list[str], list[_Branch]]:
    intent, depth = "", 0
    words: list[str] = []
    branches: list[_Branch] = []
    for token in _TOKEN.finditer(tree):
        if not depth and (intent or not token[1]):
            break
        if token[1]:
            depth += 1
            if depth == 1:
                intent = token[1]
            elif depth == 2:
                branches.append(_Branch(token[1], len(words)))
            else:
                branches[-1].is_nested = True
        elif token[0] != "]":
            words.append(token[0])
        elif (depth := depth - 1) == 1:
            if branches[-1].start == len(words) and not branches[-1].is_nested:
                raise SlotError(f"the slot {branches[-1].label} has no words. Mend the tree")
            branches[-1].end = len(words)
    else:
        if intent and not depth:
            return intent, words, branches
    raise ValueError(f"the brackets of {tree[:80]!r} do not make one tree. Mend them")
