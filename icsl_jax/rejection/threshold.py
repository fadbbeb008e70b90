"""Fitting `in_scope_confidence` and its threshold to labelled requests: dev, or real traffic."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import bdtrc, expit, logit, xlogy

from icsl_jax.confidence.calibrate import Flags, Values
from icsl_jax.confidence.calibration import Calibration, rounded

FEWEST_OF_A_KIND = 10
"""In scope or out of it. A curve that is fitted to fewer would be mostly noise."""
MOST_REJECTED = 0.05
"""Of the right answers, where no examples show what is out of scope."""
_MARGIN = 0.01
"""In log-odds, so that rounding cannot reject the text that sets a boundary."""
RISK = 0.025
"""That a sample flatters a precision: the lower end of the usual 95% interval."""


class Answers(NamedTuple):
    """What a model made of some labelled requests."""

    novelty: Values
    head_in_scope: Values
    """The probability that the head leaves to the intents that do not mean out of scope."""
    is_right: Flags
    """Only a request in scope can be."""
    is_outside: Flags

    @property
    def has_both_kinds(self) -> bool:
        return bool(min(self.is_outside.sum(), self.is_right.sum()) >= FEWEST_OF_A_KIND)


def fit_rejection(prior: Calibration, answers: Answers, share: float | None) -> Calibration:
    """For traffic of which `share` is out of scope, or else as much as of these requests."""
    is_outside = answers.is_outside
    if share == 0 or not answers.has_both_kinds:
        right = answers.novelty[answers.is_right]
        return accepting(prior, right) if len(right) * MOST_REJECTED >= 1 else prior
    found = float(is_outside.mean())
    weights = np.where(is_outside, (share or found) / found, (1 - (share or found)) / (1 - found))
    fitted = _fit_curve(prior, answers, weights)
    # To reject a wrong answer loses nothing, so the threshold is fitted without those.
    odds = logit(_confidences(fitted, answers))
    final = answers._replace(novelty=-odds, head_in_scope=np.ones(len(odds)))
    even = _fit_curve(Calibration(), final, weights * (is_outside | answers.is_right))
    return replace(fitted, threshold=rounded(expit(-even.boundary)))


def _confidences(curve: Calibration, answers: Answers) -> Values:
    odds = curve.scope_slope * answers.novelty + curve.scope_shift
    found: Values = expit(odds) * answers.head_in_scope
    return found.clip(1e-6, 1 - 1e-6)


def _fit_curve(prior: Calibration, answers: Answers, weights: Values) -> Calibration:
    """Logistic regression, which a small sample moves only a little from the `prior`."""
    is_outside = answers.is_outside

    def moved(scale: float, shift: float) -> Calibration:
        slope = scale * prior.scope_slope
        return replace(prior, scope_slope=slope, scope_shift=scale * prior.scope_shift + shift)

    def loss(line: np.ndarray) -> float:
        found = _confidences(moved(*line), answers)
        each = xlogy(~is_outside, found) + xlogy(is_outside, 1 - found)
        return float(math.log(line[0]) ** 2 + (line[1] / 4) ** 2 - weights @ each)

    return moved(*minimize(loss, [1, 0], bounds=[(0.05, 20), (None, None)]).x.tolist())


def accepting(prior: Calibration, good: Values) -> Calibration:
    """Moved out if need be, so that nearly all texts of this novelty are in scope.

    The rule was fitted on MiniLM, and may be too strict for another encoder.
    """
    last = float(np.quantile(good, 1 - MOST_REJECTED, method="higher"))
    boundary = max(prior.boundary, last + _MARGIN)
    return replace(prior, scope_shift=-prior.scope_slope * boundary)


def threshold_for_precision(confidences: Values, is_right: Flags, least: float) -> float | None:
    """The lowest at which an exact binomial test shows that at least this share is right."""
    order = np.argsort(-confidences, kind="stable")
    ranked, right = confidences[order], is_right[order].cumsum()
    ends_a_tie = np.append(ranked[1:] < ranked[:-1], True)[: len(ranked)]
    is_shown = bdtrc(right - 1, np.arange(1, len(ranked) + 1), least) <= RISK
    passing = ranked[is_shown & ends_a_tie]
    return float(passing[-1]) if len(passing) else None


def fewest_for_precision(least: float) -> int:
    """How many answers it takes to show this precision, if all of them are right."""
    return math.ceil(math.log(RISK) / math.log(least))
