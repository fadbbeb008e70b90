"""Which sequences each training step gets, and in what shape.

Lengths are dealt into batches of nearly equal totals, once. Each epoch then shuffles the sequences
of each length among that length's places, and shuffles the batches. So one tight shape serves the
whole run and every seed, and a step's sequences depend on neither the devices nor `pad` and `pack`.
"""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from icsl_jax.data.batch import Layout
from icsl_jax.data.bucketing import bucket, sorted_in_windows
from icsl_jax.data.packing import pack
from icsl_jax.data.padding import pad

Indices = Int[np.ndarray, " n"]
Lengths = tuple[int, ...]

_ATTENTION_BREAK_EVEN = 400
"""About the row width at which attention costs as much time as the dense layers."""


@dataclass(frozen=True)
class Plan:
    batching: str
    lengths: Int[np.ndarray, " sequences"]
    dealt: list[Indices]
    packings: dict[Lengths, Layout]
    rows: int
    width: int
    per_row: int

    def epoch(self, seed: int, epoch: int) -> list[Indices]:
        """The sequences of each step. Every sequence comes once."""
        random = np.random.default_rng([seed, epoch])
        shuffled = random.permutation(len(self.lengths))
        if self.batching == "bucket":
            batches = sorted_in_windows(
                shuffled, self.lengths, [len(batch) for batch in self.dealt]
            )
        else:
            stand_in = np.empty_like(shuffled)
            stand_in[np.argsort(self.lengths, kind="stable")] = shuffled[
                np.argsort(self.lengths[shuffled], kind="stable")
            ]
            batches = [stand_in[batch] for batch in self.dealt]
        return [batches[index] for index in random.permutation(len(batches))]

    def layout(self, batch: Indices) -> Layout:
        lengths = tuple(self.lengths[batch].tolist())
        if self.batching == "pack":
            return self.packings[lengths]
        return (pad if self.batching == "pad" else bucket)(lengths, self.width)


def make_plan(
    lengths: Int[np.ndarray, " sequences"], batch_size: int, batching: str, shards: int
) -> Plan:
    """A plan whose rows divide evenly into `shards`: devices times accumulation steps."""
    dealt = deal(lengths, batch_size)
    if batching != "pack":
        rows = math.ceil(max(map(len, dealt)) / shards) * shards
        return Plan(batching, lengths, dealt, {}, rows, int(lengths.max()), per_row=1)
    rows, width, packings = _cheapest_packing(
        {tuple(lengths[batch].tolist()) for batch in dealt}, shards
    )
    per_row = max(len(row) for layout in packings.values() for row in layout.rows)
    return Plan(batching, lengths, dealt, packings, rows, width, per_row)


def deal(lengths: Int[np.ndarray, " sequences"], batch_size: int) -> list[Indices]:
    """The fewest batches of at most `batch_size`, equal in count to within one and near in sum."""
    count = math.ceil(len(lengths) / batch_size)
    places = [len(lengths) // count + (batch < len(lengths) % count) for batch in range(count)]
    room = [float(lengths.sum()) / count] * count
    batches: list[list[int]] = [[] for _ in range(count)]
    # The longest sequence left goes to the batch that has most room for each of its free places.
    queue = sorted((-room[batch] / places[batch], batch) for batch in range(count))
    order = np.argsort(-lengths, kind="stable")
    for index, length in zip(order.tolist(), lengths[order].tolist(), strict=True):
        _, batch = heapq.heappop(queue)
        batches[batch].append(index)
        room[batch] -= length
        places[batch] -= 1
        if places[batch]:
            heapq.heappush(queue, (-room[batch] / places[batch], batch))
    return [np.array(batch) for batch in batches]


def _cheapest_packing(
    batches: Iterable[Lengths], shards: int
) -> tuple[int, int, dict[Lengths, Layout]]:
    fullest_first = sorted(batches, key=lambda lengths: (-sum(lengths), lengths))
    total, longest = sum(fullest_first[0]), max(map(max, fullest_first))

    def shape(rows: int, width: int) -> tuple[float, int, int]:
        return rows * width * (1 + width / _ATTENTION_BREAK_EVEN), rows, width

    row_counts = range(shards, max(map(len, fullest_first)) + shards, shards)
    shapes = sorted(shape(rows, max(longest, math.ceil(total / rows))) for rows in row_counts)
    while True:
        _, rows, width = heapq.heappop(shapes)
        packings = {}
        for lengths in fullest_first:
            packings[lengths] = pack(lengths, width)
            if len(packings[lengths].rows) > rows:
                heapq.heappush(shapes, shape(rows, width + 1))
                break
        else:
            return rows, width, packings
