"""The arrays that the model reads, and how they are built from a layout.

Padding, bucketing and packing are the three layouts. All give the same loss for the same
sequences, and differ in how much of a batch is padding.
"""

from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from icsl_jax.data.examples import Examples
from icsl_jax.data.labels import NO_LABEL


class Batch(NamedTuple):
    """Sequences laid out in rows. Every array is split the same way, by row, over devices."""

    ids: Int[np.ndarray, "*rows width"]
    segments: Int[np.ndarray, "*rows width"]
    """Which of its row's sequences a token belongs to, counted from 1. Padding is 0."""
    tags: Int[np.ndarray, "*rows width"]
    starts: Int[np.ndarray, "*rows per_row"]
    """The column of each sequence's first token, which the intent head reads."""
    intents: Int[np.ndarray, "*rows per_row"]
    soft_tags: Float[np.ndarray, "*rows width tags"] | None = None
    """Soft targets, which the loss takes in place of `tags`."""
    soft_intents: Float[np.ndarray, "*rows per_row intents"] | None = None
    """Soft targets, or ones at each intent of a set, which the loss takes in place of `intents`."""
    spellings: Int[np.ndarray, "*rows width bytes"] | None = None
    is_word: Bool[np.ndarray, "*rows width"] = None  # type: ignore[assignment]
    """Whether a token is a word's first, which is where its tag is."""
    extra: dict[str, np.ndarray] | None = None
    """A method's features."""
    row_progress: Float[np.ndarray, "*rows"] | None = None
    weights: Float[np.ndarray, "*rows per_row"] | None = None
    """Each sequence's in the loss, where they are not all 1."""
    is_context: Bool[np.ndarray, "*rows width"] | None = None
    """Whether a token is of its sequence's second segment."""

    @property
    def progress(self) -> Any:
        """The share of the run's steps that came before this one. In prediction it is 1."""
        return np.float32(1) if self.row_progress is None else self.row_progress[0]


@dataclass(frozen=True)
class Layout:
    rows: list[list[int]]
    """For each row, which of the given sequences it holds, left to right."""
    width: int


def assemble(
    examples: Examples, chosen: ArrayLike, layout: Layout, rows: int, per_row: int
) -> Batch:
    """The arrays for `layout`, whose indices point into `chosen`, filled up with empty rows."""
    # For each sequence: its row, its number in that row, and its first column.
    indices = np.asarray(chosen, np.intp)[np.fromiter(chain.from_iterable(layout.rows), np.intp)]
    row = np.repeat(np.arange(len(layout.rows)), [len(members) for members in layout.rows])
    first_in_row, lengths = np.searchsorted(row, row), examples.lengths[indices]
    before = np.cumsum(lengths) - lengths
    segment, column = np.arange(len(row)) - first_in_row, before - before[first_in_row]

    def per_token(firsts: np.ndarray) -> np.ndarray:
        return np.repeat(firsts - before, lengths) + np.arange(lengths.sum())

    # Where each place takes its content from. An empty place holds -1.
    tokens, sequences = np.full((rows, layout.width), -1), np.full((rows, per_row), -1)
    segments, starts = np.zeros(tokens.shape, np.int32), np.zeros(sequences.shape, np.int32)
    filled = per_token(row * layout.width + column)
    tokens.ravel()[filled] = per_token(examples.offsets[indices])
    segments.ravel()[filled] = np.repeat(segment + 1, lengths)
    sequences[row, segment], starts[row, segment] = indices, column

    def gather(source: Any, places: np.ndarray, filler: int = 0) -> Any:
        if source is None:
            return None
        found = source[places]
        found[places < 0] = filler
        return found

    extra = None
    if features := examples.features:
        extra = {name: gather(each, sequences) for name, each in features.of_utterance.items()}
        extra |= {name: gather(each, tokens) for name, each in features.of_words.items()}
    return Batch(
        ids=gather(examples.ids, tokens),
        segments=segments,
        tags=gather(examples.tags, tokens, NO_LABEL),
        starts=starts,
        intents=gather(examples.intents, sequences, NO_LABEL),
        soft_tags=gather(examples.soft_tags, tokens),
        soft_intents=gather(examples.soft_intents, sequences),
        spellings=gather(examples.spellings, tokens),
        is_word=gather(examples.is_word, tokens),
        extra=extra,
        weights=gather(examples.weights, sequences),
        is_context=gather(examples.is_context, tokens),
    )
