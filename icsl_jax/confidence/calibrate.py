"""Fitting a trained model's confidences and its scope. docs/confidence.md has the method."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, xlogy

from icsl_jax.confidence.calibration import Calibration, choose, log_odds
from icsl_jax.confidence.scope import Features, Scope
from icsl_jax.data.record import Utterance, means_out_of_scope
from icsl_jax.inference.batching import ForwardResult
from icsl_jax.inference.decoding import LogProbs, spans
from icsl_jax.inference.predictor import Predictor

FEWEST_LINES = 20
"""In scope or out of it. With fewer in dev, a threshold fitted to them would be mostly noise."""
TURNED_AWAY_SHARE = 0.02
"""Of dev's right answers, under the first release's rule."""
DEVIATIONS = 1.7
"""How far above the median of in-scope distances the confidence is a half."""
ODDS_PER_DEVIATION = 3.0
"""In log-odds, so that a line at the median has 0.994."""
KEPT_OF_TRAIN = 0.95
"""A small dev set may lack a whole kind of line, which must not put that kind out of scope."""
_LEAST_DEVIATION = 0.05
_PULL = 1.0
"""Towards leaving confidences as they are, which matters when dev is small."""

Chances = Float[np.ndarray, " n"]
Flags = Bool[np.ndarray, " n"]


def calibrate(
    raw: Predictor,
    dev: Sequence[ForwardResult],
    out_of_scope_share: float,
    prior: Calibration,
    reach: float,
) -> Calibration:
    """`raw` is the model before calibration, and `dev` what it read. Train gave the last two."""
    read = [(gold, log_probs) for gold, log_probs in dev if log_probs is not None]
    slope, shift = _fit_slots(raw, read)
    fitted, labels = replace(prior, slot_slope=slope, slot_shift=shift), raw.spec.labels
    asked = [(gold, log_probs) for gold, log_probs in read if gold.intent and labels.intents]
    if not asked:
        return fitted
    is_right = np.array([set(each[0].intents) == set(raw.decode(*each).intents) for each in asked])
    is_outside = np.array([means_out_of_scope(gold.intent) for gold, _ in asked])
    inside = [each.intents for (_, each), out in zip(asked, is_outside, strict=True) if not out]
    temperature = fit_temperature(
        inside, is_right[~is_outside], labels.most_intents, prior.temperature
    )
    fitted = replace(fitted, temperature=temperature)
    if raw.spec.scope:
        distances = np.array([log_probs.distance for _, log_probs in asked])
        fitted = fit_scope_confidence(fitted, distances, is_outside, out_of_scope_share, reach)
        if min(is_outside.sum(), len(inside)) < FEWEST_LINES:
            return fitted
    calibrated = raw.with_spec(replace(raw.spec, calibration=fitted))
    chances = np.array([calibrated.decode(*each).in_scope_confidence for each in asked])
    threshold = fit_threshold(
        chances[is_right & ~is_outside], chances[is_outside], len(inside), out_of_scope_share
    )
    return replace(fitted, threshold=threshold)


def spread(distances: Float[np.ndarray, " n"]) -> tuple[float, float]:
    """The median, and the deviation above it. Near copies of train lie far below, and mislead."""
    middle = float(np.median(distances))
    deviation = np.sqrt(np.square(distances[distances >= middle] - middle).mean())
    # Widened about as Student's t would, since both are estimates.
    return middle, max(float(deviation) * (1 + 3 / len(distances)), _LEAST_DEVIATION)


def reach_of(train: Float[np.ndarray, " n"]) -> float:
    """A distance that nearly all of train is within, even if its lines are copies of one."""
    return float(np.quantile(train, KEPT_OF_TRAIN)) + _LEAST_DEVIATION


def around(calibration: Calibration, middle: float, deviation: float, reach: float) -> Calibration:
    """For in-scope distances of this `spread`, with no example of any other."""
    slope = -ODDS_PER_DEVIATION / deviation
    shift = -slope * max(middle + DEVIATIONS * deviation, reach)
    return replace(calibration, scope_slope=slope, scope_shift=shift)


def fit_scope_confidence(
    prior: Calibration,
    distances: Float[np.ndarray, " n"],
    is_outside: Flags,
    share: float,
    reach: float = -math.inf,
) -> Calibration:
    inside = distances[~is_outside]
    if len(inside) < FEWEST_LINES:
        return prior
    middle, deviation = spread(inside)
    if is_outside.sum() < FEWEST_LINES or not share:
        return around(prior, middle, deviation, reach)

    # Logistic regression, on traffic of which `share` is out of scope.
    weights = np.where(is_outside, share / is_outside.mean(), (1 - share) / (1 - is_outside.mean()))
    standard, signs = (distances - middle) / deviation, np.where(is_outside, 1, -1)

    def loss(line: np.ndarray) -> float:
        each = np.logaddexp(0, signs * (line[1] - line[0] * standard))
        return float(weights @ each + 0.1 * _PULL * (line[0] - ODDS_PER_DEVIATION) ** 2)

    start = [ODDS_PER_DEVIATION, ODDS_PER_DEVIATION * DEVIATIONS]
    fall, shift = minimize(loss, start, bounds=[(0.05, 20), (None, None)]).x
    slope = float(-fall / deviation)
    return replace(prior, scope_slope=slope, scope_shift=float(shift - slope * middle))


def fit_temperature(
    scores: Sequence[np.ndarray], is_right: Flags, most_intents: int, prior: float = 1.0
) -> float:
    def loss(log_temperature: float) -> float:
        temperature = float(np.exp(log_temperature))
        chances = np.array([choose(each, temperature, most_intents).confidence for each in scores])
        return _log_loss(chances, is_right) + _PULL * (log_temperature - math.log(prior)) ** 2

    return float(np.exp(minimize_scalar(loss, bounds=(-2, 2), options={"xatol": 1e-3}).x))


def fit_threshold(right: Chances, outside: Chances, in_scope: int, share: float) -> float:
    """From the confidences of in-scope lines answered rightly, and of out-of-scope lines."""
    right, outside = np.sort(right), np.sort(outside)
    if not share or not len(right):
        return 0.0
    lost = int(TURNED_AWAY_SHARE * len(right))
    if len(outside) >= FEWEST_LINES:
        # The best accuracy on traffic with this share out of scope.
        gained = share * np.searchsorted(outside, right) / len(outside)
        lost = int(np.argmax(gained - (1 - share) * np.arange(len(right)) / in_scope))
    below = np.concatenate([[0], right[:lost], outside[outside < right[lost]]]).max()
    # Half way into the gap, so that no dev line sits on the threshold.
    return float((below + right[lost]) / 2)


def _fit_slots(raw: Predictor, read: Sequence[tuple[Utterance, LogProbs]]) -> tuple[float, float]:
    """Platt scaling of each predicted span's log-odds, against whether it is right."""
    odds, is_right = [], []
    for gold, log_probs in read:
        if gold.slots is None:
            continue
        guess = raw.decode(gold, log_probs)
        true = {(slot.start, slot.end, slot.kind) for slot in gold.slots}
        found = spans(gold, log_probs, raw.spec.labels, raw.trims(gold), raw.spec.punctuation_slots)
        for slot, (*_, log_probability) in zip(guess.slots or (), found, strict=True):
            odds.append(log_odds(log_probability))
            is_right.append((slot.start, slot.end, slot.kind) in true)

    def loss(line: np.ndarray) -> float:
        chances = expit(line[0] * np.array(odds) + line[1])
        return _log_loss(chances, np.array(is_right, bool)) + _PULL * (
            (line[0] - 1) ** 2 + line[1] ** 2
        )

    slope, shift = minimize(loss, [1.0, 0.0], bounds=[(0.05, 5), (-10, 10)]).x
    return float(slope), float(shift)


def _log_loss(chances: Chances, is_right: Flags) -> float:
    # Platt's targets: n right answers support a confidence of (n + 1) / (n + 2), and never 1.
    rights = is_right.sum()
    targets = np.where(is_right, (rights + 1) / (rights + 2), 0)
    chances = np.clip(chances, 1e-9, 1 - 1e-9)
    return -float((xlogy(targets, chances) + xlogy(1 - targets, 1 - chances)).sum())


TEMPERATURE_IF_ALL_RIGHT = 0.71
SPREAD_FACTOR = 1.35
"""Training draws typical texts in and leaves odd ones, so their distances come to vary more."""
_FOLDS = 10
Groups = Int[np.ndarray, " lines"]


def temperature(cosines: Float[np.ndarray, "lines intents"], intents: Groups) -> float:
    """The cosine head's, from each line's cosines with means that leave it out."""
    has_peer = np.bincount(intents)[intents] > 1
    is_right = (cosines.argmax(axis=1) == intents)[has_peer]
    # A few imagined lines at the accuracy that gives 1, for data with hardly any.
    accuracy = (is_right.sum() + 5 * TEMPERATURE_IF_ALL_RIGHT) / (len(is_right) + 5)
    return float(TEMPERATURE_IF_ALL_RIGHT / accuracy)


def distances(features: Features, groups: Groups) -> tuple[float, float] | None:
    """The median and deviation to expect of new lines in scope, if any intent has two lines."""
    folds = np.empty(len(groups), int)
    folds[np.argsort(groups, kind="stable")] = np.arange(len(groups)) % _FOLDS
    folds[np.bincount(groups)[groups] < 2] = -1
    found = [
        Scope.fit(features[folds != fold], groups[folds != fold]).distances(features[folds == fold])
        for fold in np.unique(folds[folds >= 0])
    ]
    if not found:
        return None
    middle, deviation = spread(np.concatenate(found))
    return middle, SPREAD_FACTOR * deviation
