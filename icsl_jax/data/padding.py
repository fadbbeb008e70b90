"""Padding: a row for each sequence, all as wide as the longest in the data."""

from collections.abc import Sequence

from icsl_jax.data.alignment import Window
from icsl_jax.data.batch import Batch, Layout, assemble
from icsl_jax.data.examples import unlabelled_examples


def pad(lengths: Sequence[int], width: int) -> Layout:
    """A row for each sequence, at a fixed width."""
    return Layout([[index] for index in range(len(lengths))], width)


def in_own_rows(windows: Sequence[Window]) -> Batch:
    """Without labels, and with a row for each."""
    examples = unlabelled_examples(windows)
    layout = pad(examples.lengths.tolist(), int(examples.lengths.max()))
    return assemble(examples, range(len(windows)), layout, len(windows), 1)
