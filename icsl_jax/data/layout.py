"""Three ways to lay sequences out in rows, and the arrays that a layout gives.

All three give the same loss for the same sequences. They differ in how much of a batch is padding.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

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
    pieces, sequences = (rows, layout.width), (rows, per_row)
    batch = Batch(
        ids=np.zeros(pieces, np.int32),
        segments=np.zeros(pieces, np.int32),
        tags=np.full(pieces, NO_LABEL, np.int32),
        starts=np.zeros(sequences, np.int32),
        intents=np.full(sequences, NO_LABEL, np.int32),
    )
    for row, members in enumerate(layout.rows):
        column = 0
        for segment, member in enumerate(members):
            index = chosen[member]
            start, end = examples.offsets[index : index + 2].tolist()
            columns = slice(column, column + end - start)
            batch.ids[row, columns] = examples.ids[start:end]
            batch.tags[row, columns] = examples.tags[start:end]
            batch.segments[row, columns] = segment + 1
            batch.starts[row, segment] = column
            batch.intents[row, segment] = examples.intents[index]
            column = columns.stop
    return batch
