"""How far a text lies from the training data, and how likely it is then to be in scope."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.confidence.calibration import Calibration, rounded
from icsl_jax.data.intents import Choice
from icsl_jax.data.labels import Labels

MeanStates = Float[np.ndarray, "utterances hidden+1"]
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
    return np.concatenate((states, np.array([math.log(tokens)], np.float32)))


@dataclass(frozen=True, eq=False)
class Scope:
    """A Gaussian for each intent, with one covariance for all, or else only a direction."""

    centres: Float[np.ndarray, "centres hidden"]
    """The means, after whitening."""
    whitening: Float[np.ndarray, "hidden hidden"] = field(default_factory=lambda: np.zeros(0))
    by_length: Float[np.ndarray, " 2"] = field(default_factory=lambda: np.zeros(0))
    """A mean of few tokens strays further. This is the allowance's slope, and where it ends."""
    nonsense: Float[np.ndarray, " hidden+2"] | None = None
    """A logistic regression's weights and bias, and then the distance that nonsense is given."""

    @classmethod
    def fit(
        cls,
        features: MeanStates,
        groups: Int[np.ndarray, " utterances"],
        shifts: Sequence[Shifts] = (),
    ) -> "Scope":
        """`groups` are numbered from 0, with none empty."""
        states, lengths = features[:, :-1], features[:, -1]
        means = _means(states, groups)
        residuals = states - means[groups]
        covariance = residuals.T @ residuals / len(residuals)
        # Copies of one example have no spread to go by.
        sphere = max(covariance.diagonal().mean(), 1e-4 * np.square(states).mean(), _TINY)
        if len(means) == len(states):  # A guess, from how far the intents lie apart.
            sphere = max(sphere, states.var(0).mean() / 2)
        shrunk = (1 - SHRINKAGE) * covariance + SHRINKAGE * sphere * np.eye(len(covariance))
        shrunk += sum(SHIFT_WEIGHT * each.T @ each / len(each) for each in shifts)
        whitening = np.linalg.cholesky(np.linalg.inv(shrunk))
        level = cls(*(a.astype(np.float32) for a in (means @ whitening, whitening, np.zeros(2))))
        # An example that is its intent's only one lies at its centre, whatever its length.
        has_peer = np.bincount(groups)[groups] > 1
        apart = lengths[has_peer] - lengths[has_peer].sum() / max(1, has_peer.sum())
        fall = -apart @ level.distances(features[has_peer]) / (apart @ apart + _TINY)
        longest = min(lengths.max(), np.log(SHORT))
        by_length = np.array([np.clip(fall, 0, _STEEPEST), longest], np.float32)
        return replace(level, by_length=by_length)

    @classmethod
    def by_angle(cls, features: MeanStates, groups: Int[np.ndarray, " utterances"]) -> "Scope":
        """For intents that are known by their words, which do not show how requests vary."""
        means = _means(features[:, :-1], groups)
        return cls((means / np.linalg.norm(means, axis=1, keepdims=True)).astype(np.float32))

    def arrays(self) -> dict[str, np.ndarray]:
        found = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: array for name, array in found.items() if array is not None and array.size}

    def distances(self, features: MeanStates) -> Float[np.ndarray, " utterances"]:
        step = max(1, _MOST_PAIRS // len(self.centres))
        parts = [features[start : start + step] for start in range(0, len(features) or 1, step)]
        measure = self._from_centres if self.whitening.size else self._from_directions
        distances = np.concatenate([measure(part) for part in parts])
        if self.nonsense is None:
            return distances
        bias, far = self.nonsense[-2:]
        odds = np.vecdot(features[:, :-1], self.nonsense[:-2]) + bias
        share = np.minimum(np.maximum(0.5 + odds / (2 * SURE_ODDS), 0), 1)  # `clip` is slow.
        return distances + share * np.maximum(far - distances, 0)

    def _from_directions(self, features: MeanStates) -> Float[np.ndarray, " utterances"]:
        states = features[:, :-1]
        nearest = np.vecdot(states[:, None], self.centres).max(1)
        return (1 - nearest / np.linalg.norm(states, axis=1).clip(_TINY)).astype(np.float64)

    def _from_centres(self, features: MeanStates) -> Float[np.ndarray, " utterances"]:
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


@dataclass(frozen=True, eq=False)
class CustomScope:
    """A method's `in_scope_score` in place of the distance."""

    unit: Float[np.ndarray, " 1"]
    """What it is divided by, since the rules that fit a threshold expect a certain spread."""
    score: Callable[[np.ndarray], float] | None = None
    """Of an utterance's features, once the method's file has been run."""

    def arrays(self) -> dict[str, np.ndarray]:
        return {"unit": self.unit}

    def distances(self, features: MeanStates) -> Float[np.ndarray, " utterances"]:
        assert self.score
        return -np.array([self.score(each[:-1]) for each in features]) / float(self.unit[0])


def in_scope_confidence(
    choice: Choice, distance: float | None, labels: Labels, calibration: Calibration
) -> float:
    """That the text is like train, and has an intent that is allowed and means no rejection."""
    if distance is None:
        # Not rounded: a threshold on the top probability may lie closer to 1 than 4 digits tell.
        is_rejected = len(choice.chosen) == 1 and choice.chosen[0] in labels.out_of_scope_ids
        return 0.0 if is_rejected else choice.top
    fitting = labels.kind.probability_in_scope(choice, labels.out_of_scope_ids)
    return rounded(calibration.of_distance(distance) * fitting)


def _means(
    states: Float[np.ndarray, "utterances hidden"], groups: Int[np.ndarray, " utterances"]
) -> Float[np.ndarray, "groups hidden"]:
    sums = np.zeros((groups.max() + 1, states.shape[1]))
    np.add.at(sums, groups, states)
    return sums / np.bincount(groups)[:, None]
