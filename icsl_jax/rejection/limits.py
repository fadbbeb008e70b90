"""What moves a scope's boundary out, past where in-scope distances alone would put it.

Those distances are too small where the data repeats itself, as generated data does. Unrelated
requests lie where they do whatever dev is like, so they put a floor under the boundary.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.rejection.scope import MeanStates, Scope

KEPT_OF_TRAIN = 0.95
"""A small dev set may lack a whole kind of example, which must not put that kind out of scope."""
UNRELATED_KEPT = (0.03, 0.02)
"""The share that the floor may let in: for data that is all copies, and for varied data."""
MOST_UNRELATED_KEPT = 0.05
"""The same, where no example shows how far the texts in scope will lie."""
UNRELATED_KEPT_IF_UNLIKE = 0.15
"""The same, where requests will be unlike train: of an intent with no example, or of a new set."""
GAPS, MARGINS = (0.37, 0.5), (0.33, 0.05)
"""How far the floor lies short of the unrelated requests, by the gap from the boundary to them.

Data that people wrote leaves the smaller gap, and then a tight boundary catches near misses too.
"""
_COPIED, _VARIED = 0.6, 0.8
"""The median example's squared distance from its nearest neighbour, over that from its mean."""
_SLACK, _ENOUGH_EXAMPLES = 0.05, 200
Distances = Float[np.ndarray, " n"]


class Limits(NamedTuple):
    radius: float = -math.inf
    """Nearly all of train is within it."""
    unrelated: Distances | None = None
    """Those of requests that have nothing to do with train, unless it covers every topic."""
    variety: float = 1.0
    """From 0, where each example has a near copy, to 1."""
    expects_more_than_dev: bool = False
    """Traffic may be in other languages, or join intents in other ways."""

    def floor(self, boundary: float) -> float:
        """For the `boundary` that in-scope distances would give."""
        if self.unrelated is None:
            return -math.inf
        if self.expects_more_than_dev:
            return float(np.quantile(self.unrelated, MOST_UNRELATED_KEPT))
        share = np.interp(self.variety, (0, 1), UNRELATED_KEPT)
        nearest = float(np.quantile(self.unrelated, share))
        return nearest - self.variety * float(np.interp(nearest - boundary, GAPS, MARGINS))


def train_radius(distances: Distances) -> float:
    """A distance that nearly all of train is within, even if its examples are copies of one."""
    return float(np.quantile(distances, KEPT_OF_TRAIN)) + _SLACK


def variety(scope: Scope, features: MeanStates, groups: Int[np.ndarray, " n"]) -> float:
    sizes = np.bincount(groups)[groups]
    if not len(some := np.flatnonzero(sizes > 1)) or not scope.whitening.size:
        return 1.0
    some, points = some[:: 1 + len(some) // _ENOUGH_EXAMPLES], features[:, :-1] @ scope.whitening
    norms = np.square(points).sum(1)
    squares = norms[some, None] - 2 * points[some] @ points.T + norms
    squares[np.arange(len(some)), some] = np.inf
    # From the mean of the intent's other examples.
    apart = (points[some] - scope.centres[groups[some]]) * (sizes / np.maximum(sizes - 1, 1))[
        some, None
    ]
    ratio = np.median(squares.min(1) / np.maximum(np.square(apart).sum(1), 1e-6))
    return float(np.interp(ratio, (_COPIED, _VARIED), (0, 1)))
