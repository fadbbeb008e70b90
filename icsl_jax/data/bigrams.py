"""Which tag follows which in train, as scores for the decoder.

A CRF learns these by gradient, but on a few hundred lines it has no need of them and so never does.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Float, Int

WEIGHT = 0.75
"""Under 1, since the network has seen a word's neighbours too."""
_PRIOR_PAIRS = 2.0


def transition_scores(
    paths: Iterable[Sequence[int]], tags: int
) -> Float[np.ndarray, "tags+1 tags+1"]:
    """The log of how much commoner each pair is than chance. The last row and column are the edge.

    A rare pair leans on all pairs of its kind, such as `B-` to the `B-` of another type.
    """
    pairs = [pair for path in paths for pair in pairwise([tags, *path, tags])]
    seen = np.zeros((tags + 1, tags + 1))
    np.add.at(seen, tuple(np.array(pairs, int).reshape(-1, 2).T), 1)
    arrivals = seen.sum(axis=0) + 0.5
    expected = np.outer(seen.sum(axis=1).clip(0.5), arrivals / arrivals.sum())
    kinds = _kinds(tags)
    by_kind = [np.bincount(kinds.ravel(), each.ravel()) + 0.3 for each in (seen, expected)]
    usual = (by_kind[0] / by_kind[1])[kinds]
    ratios = (seen + _PRIOR_PAIRS) / (expected + _PRIOR_PAIRS / usual)
    return (WEIGHT * np.log(ratios)).astype(np.float32)


def _kinds(tags: int) -> Int[np.ndarray, "tags+1 tags+1"]:
    """A number for each pair's two prefixes, and for whether its types are the same."""
    ids = np.append(np.arange(tags), 0)  # The edge counts as `O`.
    prefixes, types = np.where(ids > 0, 2 - ids % 2, 0), (ids + 1) // 2
    kinds: np.ndarray = 6 * prefixes[:, None] + 2 * prefixes + (types[:, None] == types)
    return kinds
