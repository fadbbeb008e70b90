"""Fitting the confidences of intents and slots on dev."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, xlogy

from icsl_jax.confidence.calibration import Calibration, log_odds
from icsl_jax.data.labels import Labels

Values = Float[np.ndarray, " n"]
Flags = Bool[np.ndarray, " n"]


def fit_slots(
    prior: Calibration, log_probabilities: Sequence[float], is_right: Flags
) -> Calibration:
    """Platt scaling of each predicted span's log-odds, against whether it is right."""
    odds = np.array([log_odds(each) for each in log_probabilities])
    first = np.array([prior.slot_slope, prior.slot_shift])

    def loss(line: np.ndarray) -> float:
        penalty = float(np.square(line - first).sum())  # A small dev set then changes little.
        return _log_loss(expit(line[0] * odds + line[1]), is_right) + penalty

    slope, shift = minimize(loss, first, bounds=[(0.05, 5), (-10, 10)]).x
    return replace(prior, slot_slope=float(slope), slot_shift=float(shift))


def fit_temperature(
    scores: Sequence[np.ndarray], is_right: Flags, labels: Labels, prior: float = 1.0
) -> float:
    def loss(log_temperature: float) -> float:
        temperature = float(np.exp(log_temperature))
        found = np.array([labels.kind.choose(each, temperature).confidence for each in scores])
        return _log_loss(found, is_right) + (log_temperature - math.log(prior)) ** 2

    return float(np.exp(minimize_scalar(loss, bounds=(-2, 2), options={"xatol": 1e-3}).x))


def _log_loss(probabilities: Values, is_right: Flags) -> float:
    # Platt's targets: n right answers support a confidence of (n + 1) / (n + 2), and never 1.
    rights = is_right.sum()
    targets = np.where(is_right, (rights + 1) / (rights + 2), 0)
    clipped = np.clip(probabilities, 1e-9, 1 - 1e-9)
    return -float((xlogy(targets, clipped) + xlogy(1 - targets, 1 - clipped)).sum())
