"""Which sequences each training step gets, and in what shape.

Lengths are dealt into batches of nearly equal totals, once. Each epoch then shuffles the sequences
of each length among that length's places, and shuffles the batches. So one tight shape serves the
whole run and every seed, and a step's sequences depend on neither the devices nor `pad` and `pack`.
The few batches with a very long sequence may get a second shape, so that they do not widen all.
Where a method augments train, each epoch has a pool of sequences of its own, dealt in the same way.
"""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, cycle, islice, pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.data.batch import Layout
from icsl_jax.data.bucketing import bucket, sorted_in_windows
from icsl_jax.data.packing import pack
from icsl_jax.data.padding import pad

Indices = Int[np.ndarray, " n"]
Lengths = tuple[int, ...]

_ATTENTION_BREAK_EVEN = 400
"""About the row width at which attention costs as much time as the dense layers."""
_USUAL_LENGTH = 64
_LEAST_WEIGHT = 1e-100
_LEAST_SAVING = 0.1
"""The share of the work that a second shape must save, since it must be compiled too."""


class Shape(NamedTuple):
    rows: int
    width: int
    per_row: int


@dataclass(frozen=True)
class Plan:
    batching: str
    lengths: Int[np.ndarray, " sequences"]
    pools: list[list[Indices]]
    """The batches as they were dealt: for the whole run, or for each epoch."""
    packings: dict[Lengths, tuple[Layout, Shape]]
    shape: Shape
    """Of most batches. With `bucket`, of the widest."""
    steps_per_epoch: int = 0

    @property
    def dealt(self) -> list[Indices]:
        return [batch for pool in self.pools for batch in pool]

    def pool(self, epoch: int) -> Indices:
        """The sequences that an epoch takes its batches from."""
        dealt = np.concatenate(self.pools[min(epoch, len(self.pools)) - 1])
        return dealt.min() + np.arange(len(dealt))

    def epoch(self, seed: int, epoch: int) -> list[Indices]:
        """The sequences of each step of a pass over a pool. Every one comes once."""
        dealt, pool = self.pools[min(epoch, len(self.pools)) - 1], self.pool(epoch)
        first, lengths, random = pool[0], self.lengths[pool], np.random.default_rng([seed, epoch])
        shuffled = random.permutation(len(pool))
        if self.batching == "bucket":
            batches = sorted_in_windows(shuffled, lengths, [len(batch) for batch in dealt])
        else:
            stand_in = np.empty_like(shuffled)
            stand_in[np.argsort(lengths, kind="stable")] = shuffled[
                np.argsort(lengths[shuffled], kind="stable")
            ]
            batches = [stand_in[batch - first] for batch in dealt]
        return [first + batches[index] for index in random.permutation(len(batches))]

    def batches(self, seed: int, steps: range) -> Iterator[tuple[int, Indices]]:
        """Each step with its sequences, which follow from the seed and the step alone.

        A lone pool is gone through again and again. An epoch's own is cut or repeated to fit it.
        """
        length = self.steps_per_epoch if self.pools[1:] else len(self.pools[0])
        for before in range((steps.start - 1) // length * length, steps.stop - 1, length):
            drawn = islice(cycle(self.epoch(seed, before // length + 1)), length)
            yield from (
                (step, each) for step, each in enumerate(drawn, before + 1) if step in steps
            )

    def drawn(
        self,
        seed: int,
        steps: range,
        pool: Indices,
        weights: Float[np.ndarray, " n"],
        random: np.random.Generator,
    ) -> "Plan":
        """These steps, with each place given to a sequence of its length that is drawn by weight.

        So the shapes stay. None is drawn twice, unless its length has more places than sequences.
        """
        batches = [batch for _, batch in self.batches(seed, steps)]
        wanted, lengths = self.lengths[np.concatenate(batches)], self.lengths[pool]
        # The least of these are a weighted draw without replacement (Efraimidis and Spirakis 2006).
        keys = random.exponential(size=len(pool)) / np.maximum(weights, _LEAST_WEIGHT)
        chosen = np.empty_like(wanted, np.intp)
        for length in np.unique(wanted):
            own, places = np.flatnonzero(lengths == length), np.flatnonzero(wanted == length)
            first = np.resize(own[np.argsort(keys[own])], len(places))
            chosen[places] = pool[random.permutation(first)]
        drawn = np.split(chosen, np.cumsum([len(batch) for batch in batches[:-1]]))
        return ChosenPlan(
            self.batching, self.lengths, [drawn], self.packings, self.shape, first_step=steps.start
        )

    def layout(self, batch: Indices) -> tuple[Layout, Shape]:
        lengths = tuple(self.lengths[batch].tolist())
        if self.batching == "pack":
            return self.packings[lengths]
        layout = (pad if self.batching == "pad" else bucket)(lengths, self.shape.width)
        return layout, self.shape._replace(width=layout.width)


@dataclass(frozen=True)
class ChosenPlan(Plan):
    """Some steps whose batches a part has chosen, in their order."""

    first_step: int = 1

    def batches(self, seed: int, steps: range) -> Iterator[tuple[int, Indices]]:
        return ((step, self.pools[0][step - self.first_step]) for step in steps)

    @classmethod
    def of(cls, batches: list[Indices], first_step: int, usual: Plan, shards: int) -> "ChosenPlan":
        """Only the count of rows follows these batches closely, so few epochs need a new shape."""
        keys = {tuple(usual.lengths[batch].tolist()) for batch in batches}
        width, per_row = int(usual.lengths.max()), 1
        layouts = {lengths: pad(lengths, width) for lengths in keys}
        if usual.batching == "pack":
            width = max(width, _USUAL_LENGTH)
            layouts = {lengths: pack(lengths, width) for lengths in keys}
            per_row = width // int(usual.lengths.min())
        rows = math.ceil(max(len(each.rows) for each in layouts.values()) / shards) * shards
        shape = Shape(rows, width, per_row)
        packings = {lengths: (layout, shape) for lengths, layout in layouts.items()}
        return cls(usual.batching, usual.lengths, [batches], packings, shape, first_step=first_step)


def make_plan(
    lengths: Int[np.ndarray, " sequences"],
    batch_size: int,
    batching: str,
    shards: int,
    pool_sizes: Sequence[int] = (),
    steps_per_epoch: int = 0,
) -> Plan:
    """A plan whose rows divide evenly into `shards`: devices times accumulation steps."""
    pools = [
        [first + batch for batch in deal(lengths[first:end], batch_size)]
        for first, end in pairwise(accumulate(pool_sizes or [len(lengths)], initial=0))
    ]
    dealt, packings = [batch for pool in pools for batch in pool], {}
    if batching == "pack":
        usual, long = _split_off_long([tuple(lengths[batch].tolist()) for batch in dealt], shards)
        packings = _cheapest_packing(usual, shards)
        packings |= _cheapest_packing(long, shards) if long else {}
        shape = packings[usual[0]][1]
    else:
        rows = math.ceil(max(map(len, dealt)) / shards) * shards
        shape = Shape(rows, int(lengths.max()), per_row=1)
    return Plan(batching, lengths, pools, packings, shape, steps_per_epoch)


def deal(lengths: Int[np.ndarray, " sequences"], batch_size: int) -> list[Indices]:
    """The fewest batches of at most `batch_size`, equal in count to within one and near in sum."""
    count = math.ceil(len(lengths) / batch_size)
    places = [len(lengths) // count + (batch < len(lengths) % count) for batch in range(count)]
    capacity = [float(lengths.sum()) / count] * count
    batches: list[list[int]] = [[] for _ in range(count)]
    # The longest sequence left goes to the batch with most capacity for each of its free places.
    queue = sorted((-capacity[batch] / places[batch], batch) for batch in range(count))
    order = np.argsort(-lengths, kind="stable")
    for index, length in zip(order.tolist(), lengths[order].tolist(), strict=True):
        _, batch = heapq.heappop(queue)
        batches[batch].append(index)
        capacity[batch] -= length
        places[batch] -= 1
        if places[batch]:
            heapq.heappush(queue, (-capacity[batch] / places[batch], batch))
    return [np.array(batch) for batch in batches]


def _split_off_long(batches: Sequence[Lengths], shards: int) -> tuple[list[Lengths], list[Lengths]]:
    """The usual batches, and any that are worth a wider shape of their own."""
    ordered = sorted(batches, key=max)
    totals, longest = list(map(sum, ordered)), list(map(max, ordered))

    def work(start: int, end: int) -> float:
        shapes = _tightest_shapes(max(totals[start:end]), longest[end - 1], len(ordered[0]), shards)
        return (end - start) * shapes[0][0]

    if longest[-1] <= _USUAL_LENGTH:
        return ordered, []
    count = len(ordered)
    cuts = [cut for cut in range(count // 2 + 1, count) if longest[cut - 1] < longest[cut]]
    split = [(work(0, cut) + work(cut, count), cut) for cut in cuts]
    _, cut = min([((1 - _LEAST_SAVING) * work(0, count), count), *split])
    return ordered[:cut], ordered[cut:]


def _work(rows: int, width: int) -> tuple[float, int, int]:
    return rows * width * (1 + width / _ATTENTION_BREAK_EVEN), rows, width


def _tightest_shapes(
    total: int, longest: int, sequences: int, shards: int
) -> list[tuple[float, int, int]]:
    """For each count of rows, the least width that could do. The least work comes first."""
    row_counts = range(shards, sequences + shards, shards)
    return sorted(_work(rows, max(longest, math.ceil(total / rows))) for rows in row_counts)


def _cheapest_packing(
    batches: Iterable[Lengths], shards: int
) -> dict[Lengths, tuple[Layout, Shape]]:
    fullest_first = sorted(set(batches), key=lambda lengths: (-sum(lengths), lengths))
    total, longest = sum(fullest_first[0]), max(map(max, fullest_first))
    shapes = _tightest_shapes(total, longest, max(map(len, fullest_first)), shards)
    while True:
        _, rows, width = heapq.heappop(shapes)
        layouts = {}
        for lengths in fullest_first:
            layouts[lengths] = pack(lengths, width)
            if len(layouts[lengths].rows) > rows:
                heapq.heappush(shapes, _work(rows, width + 1))
                break
        else:
            per_row = max(len(row) for layout in layouts.values() for row in layout.rows)
            return {key: (layout, Shape(rows, width, per_row)) for key, layout in layouts.items()}
