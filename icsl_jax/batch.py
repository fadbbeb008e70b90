"""The arrays that the data code hands to the model."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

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
    tag_shares: Float[np.ndarray, "*rows width tags"] | None = None
    """Soft targets, which the loss takes in place of `tags`."""
    intent_shares: Float[np.ndarray, "*rows per_row intents"] | None = None
    """Soft targets, or ones at each intent of a set, which the loss takes in place of `intents`."""
    spellings: Int[np.ndarray, "*rows width bytes"] | None = None
