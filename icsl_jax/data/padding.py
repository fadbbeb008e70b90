"""Padding: a row for each sequence, all as wide as the longest in the data."""

from collections.abc import Sequence

from icsl_jax.data.batch import Layout


def pad(lengths: Sequence[int], width: int) -> Layout:
    """A row for each sequence, at a fixed width."""
    return Layout([[index] for index in range(len(lengths))], width)
