"""Fitting the curve from a distance to `in_scope_confidence`, and the threshold on that."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy.optimize import minimize

from icsl_jax.confidence.calibrate import Flags, Values
from icsl_jax.confidence.calibration import Calibration
from icsl_jax.data.labels import Labels
from icsl_jax.rejection.limits import MOST_UNRELATED_KEPT, Limits
from icsl_jax.rejection.scope import MeanStates, Scope, Shifts, in_scope_confidence

FEWEST_EXAMPLES = 20
"""In scope or out of it. With fewer in dev, a threshold fitted to them would be mostly noise."""
REJECTED_SHARE = 0.02
"""Of dev's right answers, where too few examples are out of scope to choose the threshold."""
DEVIATIONS = 1.7
"""How far above the median of in-scope distances the confidence is a half."""
ODDS_PER_DEVIATION = 3.0
"""In log-odds, so that an example at the median has 0.994."""
DEVIATION_FACTOR = 1.42
"""It carries a leave-one-out estimate across training, after which no example is new.

Training draws typical texts in and leaves odd ones, so their distances come to vary more.
"""
KEPT_OF_RIGHT, FEWEST_FOR_QUANTILE = 0.985, 200
"""The share of dev's right answers that is in scope, once there are this many."""
_LEAST_DEVIATION, _FOLDS = 0.05, 10
Groups = Int[np.ndarray, " n"]


class IntentAnswers(NamedTuple):
    """What the uncalibrated model made of the dev examples that have an intent."""

    scores: Sequence[np.ndarray]
    distances: Values | None
    is_right: Flags
    is_outside: Flags


def fit_on_dev(
    fitted: Calibration, dev: IntentAnswers, labels: Labels, share: float, limits: Limits
) -> Calibration:
    """The curve and the threshold. `share` of traffic is out of scope."""
    is_inside = ~dev.is_outside
    distances: Sequence[float | None] = [None] * len(dev.scores)
    if dev.distances is not None:
        if limits.unrelated is not None:
            limits = _keeping_right_answers(limits, dev.distances[dev.is_right & is_inside])
        fitted = fit_scope_confidence(fitted, dev.distances, dev.is_outside, share, limits)
        if min(dev.is_outside.sum(), is_inside.sum()) < FEWEST_EXAMPLES:
            return fitted
        median, deviation = _median_and_deviation(dev.distances[is_inside])
        floor = limits.floor(median + DEVIATIONS * deviation)
        # Dev's own examples out of scope are still to be caught.
        floor = min(floor, np.quantile(dev.distances[dev.is_outside], MOST_UNRELATED_KEPT))
        if share and floor > max(median + DEVIATIONS * deviation, fitted.boundary):
            return replace(fitted, scope_shift=float(-fitted.scope_slope * floor))
        distances = dev.distances.tolist()
    choices = (labels.kind.choose(scores, fitted.temperature) for scores in dev.scores)
    pairs = zip(choices, distances, strict=True)
    found = np.array([in_scope_confidence(*pair, labels, fitted) for pair in pairs])
    right, outside = found[dev.is_right & is_inside], found[dev.is_outside]
    return replace(fitted, threshold=fit_threshold(right, outside, is_inside.sum(), share))


def _keeping_right_answers(limits: Limits, right: Values) -> Limits:
    """Distances may have a longer tail than their deviation suggests, and a large dev shows it."""
    if len(right) < FEWEST_FOR_QUANTILE:
        return limits
    return limits._replace(radius=max(limits.radius, np.quantile(right, KEPT_OF_RIGHT)))


def fit_threshold(right: Values, outside: Values, in_scope: int, share: float) -> float:
    """From the confidences of in-scope examples answered rightly, and of out-of-scope ones."""
    right, outside = np.sort(right), np.sort(outside)
    if not share or not len(right):
        return 0.0
    lost = int(REJECTED_SHARE * len(right))
    if len(outside) >= FEWEST_EXAMPLES:
        # The best accuracy on traffic with this share out of scope.
        gained = share * np.searchsorted(outside, right) / len(outside)
        lost = int(np.argmax(gained - (1 - share) * np.arange(len(right)) / in_scope))
    below = np.concatenate([[0], right[:lost], outside[outside < right[lost]]]).max()
    # Half way into the gap, so that no dev example sits on the threshold.
    return float((below + right[lost]) / 2)


def fit_scope_confidence(
    prior: Calibration,
    distances: Values,
    is_outside: Flags,
    share: float,
    limits: Limits,
) -> Calibration:
    inside = distances[~is_outside]
    if len(inside) < FEWEST_EXAMPLES:
        return prior
    median, deviation = _median_and_deviation(inside)
    if is_outside.sum() < FEWEST_EXAMPLES or not share:
        return fit_one_class(prior, median, deviation, limits)

    # Logistic regression, on traffic of which `share` is out of scope.
    weights = np.where(is_outside, share / is_outside.mean(), (1 - share) / (1 - is_outside.mean()))
    standard, signs = (distances - median) / deviation, np.where(is_outside, 1, -1)

    def loss(line: np.ndarray) -> float:
        each = np.logaddexp(0, signs * (line[1] - line[0] * standard))
        return float(weights @ each + 0.1 * (line[0] - ODDS_PER_DEVIATION) ** 2)

    start = [ODDS_PER_DEVIATION, ODDS_PER_DEVIATION * DEVIATIONS]
    fall, shift = minimize(loss, start, bounds=[(0.05, 20), (None, None)]).x
    slope = float(-fall / deviation)
    return replace(prior, scope_slope=slope, scope_shift=float(shift - slope * median))


def fit_one_class(
    prior: Calibration, median: float, deviation: float, limits: Limits
) -> Calibration:
    """The scope's curve from in-scope distances, with no example of what is out of scope."""
    boundary = max(median + DEVIATIONS * deviation, limits.radius)
    return _curve(prior, max(boundary, limits.floor(boundary)), deviation)


def fit_left_out(
    prior: Calibration, median: float, deviation: float, limits: Limits
) -> Calibration:
    """An example that leaves only one or two behind lies so far that nothing would be rejected."""
    fitted = fit_one_class(prior, median, deviation, limits)
    if limits.unrelated is None:
        return fitted
    ceiling = max(float(np.median(limits.unrelated)), limits.radius)
    return fitted if fitted.boundary <= ceiling else _curve(prior, ceiling, deviation)


def fit_on_unrelated(
    prior: Calibration, unrelated: Values, radius: float, kept: float = MOST_UNRELATED_KEPT
) -> Calibration:
    """The scope's curve where nothing tells how far a new text in scope may lie."""
    boundary = max(float(np.quantile(unrelated, kept)), radius)
    return _curve(prior, boundary, max(float(unrelated.std()), _LEAST_DEVIATION))


def _curve(prior: Calibration, boundary: float, deviation: float) -> Calibration:
    slope = -ODDS_PER_DEVIATION / deviation
    return replace(prior, scope_slope=slope, scope_shift=float(-slope * boundary))


def left_out_distances(
    features: MeanStates, groups: Groups, copies: Groups, shifts: Sequence[Shifts] = ()
) -> tuple[float, float] | None:
    """The median and deviation to expect of new texts in scope, if any intent has two examples.

    Those with one number in `copies` are left out together.
    """
    units, unit_of = np.unique(np.column_stack([groups, copies]), axis=0, return_inverse=True)
    has_peer = np.bincount(units[:, 0])[units[:, 0]] > 1
    folds = np.where(has_peer, np.arange(len(units)) % _FOLDS, -1)[unit_of.ravel()]
    found = []
    for fold in np.unique(folds[folds >= 0]):
        scope = Scope.fit(features[folds != fold], groups[folds != fold], shifts)
        found.append(scope.distances(features[folds == fold]))
    if not found:
        return None
    median, deviation = _median_and_deviation(np.concatenate(found))
    return median, DEVIATION_FACTOR * deviation


def _median_and_deviation(distances: Values) -> tuple[float, float]:
    """The deviation is that above the median. Near copies of train lie far below, and mislead."""
    median = float(np.median(distances))
    deviation = np.sqrt(np.square(distances[distances >= median] - median).mean())
    # Widened about as Student's t would, since both are estimates.
    return median, max(float(deviation) * (1 + 3 / len(distances)), _LEAST_DEVIATION)
