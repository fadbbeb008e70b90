"""The curve and the thresholds that are fitted to labelled requests."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from icsl_jax.confidence.calibration import Calibration
from icsl_jax.rejection.threshold import (
    Answers,
    fewest_for_precision,
    fit_rejection,
    threshold_for_precision,
)

PRIOR = Calibration(threshold=0.5)


def answers(inside, outside=(), wrong=()):
    kinds = np.repeat([0, 1, 2], list(map(len, (inside, outside, wrong))))
    return Answers(np.r_[inside, outside, wrong], np.ones(len(kinds)), kinds == 0, kinds == 1)


@pytest.mark.parametrize(("share", "odds"), [(None, 1), (0.2, 4)])
def test_the_confidence_is_the_chance_by_bayes(share, odds):
    inside, outside = np.random.default_rng(0).normal([[-1], [0]], 0.5, (2, 4000))
    fitted = fit_rejection(PRIOR, answers(inside, outside), share)
    for novelty in (-1, -0.5, 0):
        exact = expit(np.log(odds) + (-0.5 - novelty) / 0.25)
        assert fitted.of_novelty(novelty) == pytest.approx(exact, abs=0.02)
    assert fitted.threshold == pytest.approx(0.5, abs=0.01)


def test_the_threshold_allows_for_a_head_that_is_never_sure():
    inside, outside = np.random.default_rng(0).normal([[-4], [4]], 1, (2, 200))
    fitted = fit_rejection(
        PRIOR, answers(inside, outside)._replace(head_in_scope=np.full(400, 0.4)), None
    )
    assert 0.4 * fitted.of_novelty(2) < fitted.threshold < 0.4 * fitted.of_novelty(-2)


def test_wrong_answers_are_in_scope_but_not_worth_keeping():
    right, outside, wrong = np.random.default_rng(0).normal([[-3], [0], [0]], 1, (3, 2000))
    fitted = fit_rejection(PRIOR, answers(right, outside, wrong), None)
    assert fitted.of_novelty(-1.4) < fitted.threshold < fitted.of_novelty(-1.6)
    assert fitted.threshold > 0.7


@pytest.mark.parametrize(("centre", "count", "rejected"), [(-9, 400, 0), (2, 400, 0.05), (9, 9, 1)])
def test_with_nothing_out_of_scope_the_rule_is_only_ever_loosened(centre, count, rejected):
    inside = np.random.default_rng(0).normal(centre, 1, count)
    fitted = fit_rejection(PRIOR, answers(inside), 0.1)
    assert np.mean(inside > fitted.boundary) == pytest.approx(rejected, abs=0.01)
    assert fitted.boundary >= PRIOR.boundary


def test_a_precision_is_shown_by_the_exact_interval():
    rng = np.random.default_rng(0)
    confidences = rng.random(300).round(2)
    is_right = rng.random(300) < confidences**0.2

    def least(threshold):
        kept = is_right[confidences >= threshold]
        return binomtest(int(kept.sum()), len(kept)).proportion_ci().low

    expected = min(each for each in set(confidences) if least(each) >= 0.85)
    assert threshold_for_precision(confidences, is_right, 0.85) == expected


def test_a_sample_that_is_too_small_shows_nothing():
    needed = fewest_for_precision(0.95)
    for count, expected in ((needed - 1, None), (needed, 0.0)):
        assert (
            threshold_for_precision(np.arange(count) / 99, np.ones(count, bool), 0.95) == expected
        )


@pytest.mark.parametrize("count", [300, 3000])
def test_the_true_precision_is_seldom_lower_than_was_asked(count):
    """An answer is right with its confidence, so that above t the precision is (1 + t) / 2."""
    rng, found = np.random.default_rng(0), []
    for confidences in rng.random((1000, count)):
        found.append(threshold_for_precision(confidences, rng.random(count) < confidences, 0.8))
    assert sum(each is not None for each in found) > 800
    assert np.mean([(1 + each) / 2 < 0.8 for each in found if each is not None]) < 0.05
