"""The out-of-scope score of models that were stored with a distance alone. Nothing fits one."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from jaxtyping import Float

from icsl_jax.rejection.scope import Encoded, Novelty, in_blocks

_CONTRAST, _SURE_ODDS, _TINY = 0.3, 2.0, 1e-6


@dataclass(frozen=True, eq=False)
class DistanceScope:
    centres: Float[np.ndarray, "centres hidden"]
    whitening: Float[np.ndarray, "hidden hidden"] | None = None
    """Without it, the distance is by angle."""
    by_length: Float[np.ndarray, " 2"] | None = None
    """The slope of an allowance for short texts, and where that ends."""
    nonsense: Float[np.ndarray, " hidden+2"] | None = None
    """A logistic regression's weights and bias, and then the distance that nonsense is given."""

    def arrays(self) -> dict[str, np.ndarray]:
        found = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: array for name, array in found.items() if array is not None}

    def novelty(self, texts: Encoded) -> Novelty:
        distances = np.concatenate(list(map(self._distances, in_blocks(texts, len(self.centres)))))
        if self.nonsense is None:
            return distances
        bias, far = self.nonsense[-2:]
        odds = np.vecdot(texts.states, self.nonsense[:-2]) + bias
        share = (0.5 + odds / (2 * _SURE_ODDS)).clip(0, 1)
        return distances + share * np.maximum(far - distances, 0)

    def _distances(self, texts: Encoded) -> Novelty:
        states, centres = texts.states, self.centres.astype(np.float64)
        if self.whitening is None or self.by_length is None:
            nearest = np.vecdot(states[:, None], centres).max(1)
            return np.asarray(1 - nearest / np.linalg.norm(states, axis=1).clip(_TINY))
        points = np.vecdot(states[:, None], self._axes).astype(np.float64)
        products = np.vecdot(points[:, None], centres)
        squares = np.vecdot(points, points)[:, None] - 2 * products + np.vecdot(centres, centres)
        logs = np.log(np.maximum(squares, _TINY))
        others = (logs.sum(1) - logs.min(1)) / max(1, len(centres) - 1)
        slope, longest = self.by_length
        allowance = slope * np.maximum(longest - texts.log_lengths, 0)
        return np.asarray(logs.min(1) - _CONTRAST * others - allowance)

    @cached_property
    def _axes(self) -> Float[np.ndarray, "hidden hidden"]:
        return np.asarray(self.whitening).T.copy()
