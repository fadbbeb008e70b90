"""The arrays that the data code hands to the model."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

NO_LABEL = -1
"""A target that the loss skips: padding, a word's later pieces, or a label that is not known."""


class Batch(NamedTuple):
    """Sequences laid out in rows. Every array is split the same way, by row, over devices."""

    ids: Int[np.ndarray, "*rows width"]
    segments: Int[np.ndarray, "*rows width"]
    """Which of its row's sequences a piece belongs to, counted from 1. Padding is 0."""
    tags: Int[np.ndarray, "*rows width"]
    starts: Int[np.ndarray, "*rows per_row"]
    """The column of each sequence's first piece, which the intent head reads."""
    intents: Int[np.ndarray, "*rows per_row"]
