"""Bucketing: sequences of like length share a batch, which is only as wide as they need."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from icsl_jax.data.batch import Layout
from icsl_jax.data.padding import pad

BUCKET_WINDOW = 20
"""How many batches are sorted by length together under `bucket`."""


def bucket(lengths: Sequence[int], widest: int) -> Layout:
    """A row for each sequence, at the narrowest of 8, 12, 16, 24, 32, ... that holds them all."""
    longest = max(8, *lengths)
    power = 1 << (longest - 1).bit_length()
    return pad(lengths, min(widest, power * 3 // 4 if longest <= power * 3 // 4 else power))


def sorted_in_windows(
    order: Int[np.ndarray, " n"], lengths: Int[np.ndarray, " sequences"], sizes: list[int]
) -> list[Int[np.ndarray, " n"]]:
    """`order` cut into batches of these sizes, each of sequences of about one length."""
    window = np.repeat(np.arange(len(sizes)) // BUCKET_WINDOW, sizes)
    return np.split(order[np.lexsort((lengths[order], window))], np.cumsum(sizes)[:-1])
