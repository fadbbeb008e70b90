"""How far a text lies from the training data. docs/confidence.md has the method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

Features = Float[np.ndarray, "utterances features"]
SHRINKAGE = 0.8
"""Of the covariance towards a sphere. A few hundred lines cannot settle it in 384 dimensions."""
CONTRAST = 0.3
"""A text that is merely unusual is far from every intent, so that much of it is discounted."""
_TINY = 1e-6


@dataclass(frozen=True, eq=False)
class Scope:
    """A Gaussian for each intent, with one covariance for all."""

    whitening: Float[np.ndarray, "features features"]
    centres: Float[np.ndarray, "centres features"]
    """The means, after whitening."""

    @classmethod
    def fit(cls, features: Features, groups: Int[np.ndarray, " utterances"]) -> "Scope":
        """`groups` are numbered from 0, with none empty."""
        means = np.zeros((groups.max() + 1, features.shape[1]))
        np.add.at(means, groups, features)
        means /= np.bincount(groups)[:, None]
        residuals = features - means[groups]
        covariance = residuals.T @ residuals / len(residuals)
        # With one line to an intent there is no spread to go by.
        sphere = max(covariance.diagonal().mean(), 1e-4 * np.square(features).mean(), _TINY)
        shrunk = (1 - SHRINKAGE) * covariance + SHRINKAGE * sphere * np.eye(len(covariance))
        whitening = np.linalg.cholesky(np.linalg.inv(shrunk))
        return cls(whitening.astype(np.float32), (means @ whitening).astype(np.float32))

    def distances(self, features: Features) -> Float[np.ndarray, " utterances"]:
        """The log of the nearest centre's squared distance, less a part of the others' mean log."""
        whitened = (features @ self.whitening).astype(np.float64)
        centres, lengths = self._exact_centres
        squares = np.square(whitened).sum(1, keepdims=True) - 2 * whitened @ centres + lengths
        logs = np.log(np.maximum(squares, _TINY))
        nearest = logs.min(1)
        others = (logs.sum(1) - nearest) / max(1, len(lengths) - 1)
        distances: np.ndarray = nearest - CONTRAST * others
        return distances

    @cached_property
    def _exact_centres(self) -> tuple[np.ndarray, np.ndarray]:
        # A square is a small difference of large terms.
        centres = self.centres.astype(np.float64)
        return np.ascontiguousarray(centres.T), np.square(centres).sum(1)
