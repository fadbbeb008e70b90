"""How far a text lies from the training data. docs/concepts.md has the method."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

Features = Float[np.ndarray, "utterances hidden+1"]
"""For each utterance, what `with_length` gives."""
Shifts = Float[np.ndarray, "shifts hidden"]
"""Differences between the vectors of texts that mean the same."""
SHRINKAGE = 0.4
"""Of the covariance towards a sphere. A few hundred examples cannot settle it in 384 dimensions."""
CONTRAST = 0.3
"""A text that is merely unusual is far from every intent, so that much of it is discounted."""
SHIFT_WEIGHT = 4.0
"""Of each kind of shift, in the covariance."""
SHORT = 12
"""Tokens. A longer text gets no allowance, or long training lines would excuse every short one."""
SURE_ODDS = 2.0
"""In log-odds of nonsense. A text under minus this keeps its distance, and one over it loses it."""
_STEEPEST, _TINY = 0.5, 1e-6
_MOST_PAIRS = 2**19
"""Of a text and a centre, at a time."""


def with_length(
    states: Float[np.ndarray, " hidden"], tokens: int
) -> Float[np.ndarray, " hidden+1"]:
    return np.append(states, np.float32(np.log(tokens)))


@dataclass(frozen=True, eq=False)
class Scope:
    """A Gaussian for each intent, with one covariance for all."""

    whitening: Float[np.ndarray, "hidden hidden"]
    centres: Float[np.ndarray, "centres hidden"]
    """The means, after whitening."""
    by_length: Float[np.ndarray, " 2"]
    """A mean of few tokens strays further. This is the allowance's slope, and where it ends."""
    nonsense: Float[np.ndarray, " hidden+2"] | None = None
    """A logistic regression's weights and bias, and then the distance that nonsense is given."""

    @classmethod
    def fit(
        cls,
        features: Features,
        groups: Int[np.ndarray, " utterances"],
        shifts: Sequence[Shifts] = (),
    ) -> "Scope":
        """`groups` are numbered from 0, with none empty. An earlier run gives no `shifts`."""
        states, lengths = features[:, :-1], features[:, -1]
        means = np.zeros((groups.max() + 1, states.shape[1]))
        np.add.at(means, groups, states)
        means /= np.bincount(groups)[:, None]
        residuals = states - means[groups]
        covariance = residuals.T @ residuals / len(residuals)
        # Copies of one example have no spread to go by.
        sphere = max(covariance.diagonal().mean(), 1e-4 * np.square(states).mean(), _TINY)
        if shifts and len(means) == len(states):  # A guess, from how far the intents lie apart.
            sphere = max(sphere, states.var(0).mean() / 2)
        shrunk = (1 - SHRINKAGE) * covariance + SHRINKAGE * sphere * np.eye(len(covariance))
        shrunk += sum(SHIFT_WEIGHT * each.T @ each / len(each) for each in shifts)
        whitening = np.linalg.cholesky(np.linalg.inv(shrunk))
        level = cls(*(a.astype(np.float32) for a in (whitening, means @ whitening, np.zeros(2))))
        # An example that is its intent's only one lies at its centre, whatever its length.
        has_peer = np.bincount(groups)[groups] > 1
        apart = lengths[has_peer] - lengths[has_peer].sum() / max(1, has_peer.sum())
        fall = -apart @ level.distances(features[has_peer]) / (apart @ apart + _TINY)
        longest = min(lengths.max(), np.log(SHORT)) if shifts else lengths.max()
        by_length = np.array([np.clip(fall, 0, _STEEPEST), longest], np.float32)
        return replace(level, by_length=by_length)

    def arrays(self) -> dict[str, np.ndarray]:
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in found.items() if array is not None}

    def distances(self, features: Features) -> Float[np.ndarray, " utterances"]:
        step = max(1, _MOST_PAIRS // len(self.centres))
        parts = np.split(features, range(step, len(features), step))
        distances = np.concatenate([self._from_centres(part) for part in parts])
        if self.nonsense is None:
            return distances
        bias, far = self.nonsense[-2:]
        odds = np.vecdot(features[:, :-1], self.nonsense[:-2]) + bias
        return distances + np.clip(0.5 + odds / (2 * SURE_ODDS), 0, 1) * np.maximum(
            far - distances, 0
        )

    def _from_centres(self, features: Features) -> Float[np.ndarray, " utterances"]:
        """The log of the nearest centre's squared distance, less a part of the others' mean log."""
        # A matrix product would wake BLAS's threads, which then spin on the encoder's cores.
        whitened = np.vecdot(features[:, None, :-1], self._directions).astype(np.float64)
        centres, norms = self._exact_centres
        products = np.vecdot(whitened[:, None], centres)
        squares = np.square(whitened).sum(1, keepdims=True) - 2 * products + norms
        logs = np.log(np.maximum(squares, _TINY))
        nearest = logs.min(1)
        others = (logs.sum(1) - nearest) / max(1, len(norms) - 1)
        slope, longest = self.by_length
        allowance = slope * np.maximum(longest - features[:, -1], 0)
        distances: np.ndarray = nearest - CONTRAST * others - allowance
        return distances

    @cached_property
    def _directions(self) -> Float[np.ndarray, "hidden hidden"]:
        return np.ascontiguousarray(self.whitening.T)

    @cached_property
    def _exact_centres(self) -> tuple[np.ndarray, np.ndarray]:
        # A square is a small difference of large terms.
        centres = self.centres.astype(np.float64)
        return centres, np.square(centres).sum(1)
