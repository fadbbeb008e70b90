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
    # For each sequence: its row, its number in that row, and its first column. Arrays' own methods
    # are used throughout, since NumPy's functions would double the time for a single text.
    indices = np.asarray(chosen, np.intp)[np.fromiter(chain.from_iterable(layout.rows), np.intp)]
    row = np.arange(len(layout.rows)).repeat(list(map(len, layout.rows)))
    first_in_row, lengths = row.searchsorted(row), examples.lengths[indices]
    before = lengths.cumsum() - lengths
    segment, column = np.arange(len(row)) - first_in_row, before - before[first_in_row]

    # For each token: where it goes, and where it comes from.
    owner = np.arange(len(row)).repeat(lengths)
    within = np.arange(len(owner)) - before[owner]
    tokens = (row[owner], column[owner] + within), layout.width
    sources = examples.offsets[indices][owner] + within
    sequences = (row, segment), per_row

    def placed(values: Any, where: tuple[Any, int], filler: int = 0) -> Any:
        array = np.empty((rows, where[1], *values.shape[1:]), values.dtype)
        array.fill(filler)
        array[where[0]] = values
        return array

    def by_token(source: Any, filler: int = 0) -> Any:
        return None if source is None else placed(source[sources], tokens, filler)

    def by_sequence(source: Any, filler: int = 0) -> Any:
        return None if source is None else placed(source[indices], sequences, filler)

    extra = None
    if features := examples.features:
        extra = {name: by_sequence(each) for name, each in features.of_utterance.items()}
        extra |= {name: by_token(each) for name, each in features.of_words.items()}
    return Batch(
        ids=by_token(examples.ids),
        segments=placed(segment.astype(np.int32)[owner] + 1, tokens),
        tags=by_token(examples.tags, NO_LABEL),
        starts=placed(column.astype(np.int32), sequences),
        intents=by_sequence(examples.intents, NO_LABEL),
        soft_tags=by_token(examples.soft_tags),
        soft_intents=by_sequence(examples.soft_intents),
        spellings=by_token(examples.spellings),
        is_word=by_token(examples.is_word),
        extra=extra,
        weights=by_sequence(examples.weights),
        is_context=by_token(examples.is_context),
    )
