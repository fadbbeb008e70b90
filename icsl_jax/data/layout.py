"""Three ways to lay sequences out in rows, and the arrays that a layout gives.

All three give the same loss for the same sequences. They differ in how much of a batch is padding.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from icsl_jax.batch import NO_LABEL, Batch
from icsl_jax.data.examples import Examples


@dataclass(frozen=True)
class Layout:
    rows: list[list[int]]
    """For each row, which of the given sequences it holds, left to right."""
    width: int


def pad(lengths: Sequence[int], width: int) -> Layout:
    """A row for each sequence, at a fixed width."""
    return Layout([[index] for index in range(len(lengths))], width)


def bucket(lengths: Sequence[int], widest: int) -> Layout:
    """A row for each sequence, at the narrowest of 8, 12, 16, 24, 32, ... that holds them all."""
    longest = max(8, *lengths)
    power = 1 << (longest - 1).bit_length()
    return pad(lengths, min(widest, power * 3 // 4 if longest <= power * 3 // 4 else power))


def pack(lengths: Sequence[int], width: int) -> Layout:
    """Several sequences to a row. Each row takes the longest left, and what best fills the rest."""
    waiting: dict[int, list[int]] = defaultdict(list)
    for index in sorted(range(len(lengths)), key=lambda index: (-lengths[index], -index)):
        waiting[lengths[index]].append(index)

    def take(length: int) -> int:
        index = waiting[length].pop()
        if not waiting[length]:
            del waiting[length]
        return index

    rows = []
    while waiting:
        longest = next(iter(waiting))
        first = take(longest)
        rows.append([first, *map(take, _best_fill(waiting, width - longest))])
    return Layout(rows, width)


def _best_fill(waiting: dict[int, list[int]], room: int) -> list[int]:
    """The waiting lengths whose sum is nearest to `room` without passing it; long ones first."""
    # Subset sums as bit sets: bit n is set when some choice of the lengths tried so far sums to n.
    sums, tried = 1, []
    for length, indices in waiting.items():
        for _ in range(min(len(indices), room // length)):
            tried.append((length, sums))
            sums = (sums | sums << length) & ((2 << room) - 1)
        if sums >> room:
            break
    remainder, chosen = sums.bit_length() - 1, []
    for length, earlier_sums in reversed(tried):
        if not earlier_sums >> remainder & 1:
            chosen.append(length)
            remainder -= length
    return chosen


def assemble(
    examples: Examples, chosen: Sequence[int], layout: Layout, rows: int, per_row: int
) -> Batch:
    """The arrays for `layout`, whose indices point into `chosen`, filled up with empty rows."""
    # Where each place takes its content from. An empty place holds -1.
    pieces, sequences = np.full((rows, layout.width), -1), np.full((rows, per_row), -1)
    segments, starts = np.zeros(pieces.shape, np.int32), np.zeros(sequences.shape, np.int32)
    for row, members in enumerate(layout.rows):
        column = 0
        for segment, member in enumerate(members):
            index = chosen[member]
            start, end = examples.offsets[index : index + 2].tolist()
            columns = slice(column, column + end - start)
            pieces[row, columns], segments[row, columns] = np.arange(start, end), segment + 1
            sequences[row, segment], starts[row, segment] = index, column
            column = columns.stop

    def taken(source: Any, places: np.ndarray, filler: int = 0) -> Any:
        if source is None:
            return None
        found = source[places]
        found[places < 0] = filler
        return found

    return Batch(
        ids=taken(examples.ids, pieces),
        segments=segments,
        tags=taken(examples.tags, pieces, NO_LABEL),
        starts=starts,
        intents=taken(examples.intents, sequences, NO_LABEL),
        tag_shares=taken(examples.tag_shares, pieces),
        intent_shares=taken(examples.intent_shares, sequences),
        spellings=taken(examples.spellings, pieces),
    )
