"""Packing: several sequences to a row, so that almost none of a batch is padding."""

from collections import defaultdict
from collections.abc import Sequence

from icsl_jax.data.batch import Layout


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


def _best_fill(waiting: dict[int, list[int]], capacity: int) -> list[int]:
    """The waiting lengths whose sum is nearest to `capacity` but not over it; long ones first."""
    # Subset sums as bit sets: bit n is set when some choice of the lengths tried so far sums to n.
    sums, tried = 1, []
    for length, indices in waiting.items():
        for _ in range(min(len(indices), capacity // length)):
            tried.append((length, sums))
            sums = (sums | sums << length) & ((2 << capacity) - 1)
        if sums >> capacity:
            break
    remainder, chosen = sums.bit_length() - 1, []
    for length, earlier_sums in reversed(tried):
        if not earlier_sums >> remainder & 1:
            chosen.append(length)
            remainder -= length
    return chosen
