import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from icsl_jax.metrics.paired import holm, margin_over_seeds, paired_difference

UTTERANCES = 700


def simulate(rng, seeds, seed_spread, system_spread, advantage=0.0):
    """Two systems' tallies of a score like F1. With no advantage they are equal in truth.

    Utterances differ in difficulty, each system has its own hard ones, and seeds differ in skill.
    """
    spans = rng.integers(1, 5, UTTERANCES)
    ease = rng.normal(3, 1.5, UTTERANCES)
    systems = []
    for count, shift in zip(seeds, (0, advantage), strict=True):
        own = ease + shift + rng.normal(0, system_spread, UTTERANCES)
        right = rng.binomial(spans, expit(own + rng.normal(0, seed_spread, (count, 1))))
        spurious = rng.binomial(1, 0.03, right.shape)
        systems.append(np.stack([2 * right, 2 * spans + spurious], axis=-1))
    return systems


def false_findings(*scenario):
    rng = np.random.default_rng(0)
    found = [paired_difference(*simulate(rng, *scenario)) for _ in range(1000)]
    assert all((each.p < 0.05) == (not each.low <= 0 <= each.high) for each in found)
    return np.mean([each.p < 0.05 for each in found])


@pytest.mark.parametrize(
    "scenario",
    [
        ((1, 1), 0, 1),
        ((2, 2), 0.3, 0.5),
        ((3, 1), 0.15, 0.5),
        ((3, 3), 0.15, 0.5),
        ((3, 3), 0.5, 0.5),
        ((5, 5), 0.15, 0.5),
    ],
    ids=str,
)
def test_equal_systems_are_told_apart_about_one_time_in_twenty(scenario):
    # Three standard errors of a rate from 1000 trials.
    assert false_findings(*scenario) == pytest.approx(0.05, abs=0.021)


@pytest.mark.parametrize("system_spread", [0, 1])
def test_seeds_of_equal_skill_make_the_test_cautious(system_spread):
    assert 0 < false_findings((3, 3), 0, system_spread) < 0.05


def test_a_real_difference_is_found():
    rng = np.random.default_rng(0)
    found = [
        paired_difference(*simulate(rng, (3, 3), 0.05, 0.5, advantage=0.5)) for _ in range(100)
    ]
    assert np.mean([each.low > 0 for each in found]) > 0.9


def test_one_run_each_is_the_paired_t_test():
    a, b = np.random.default_rng(0).binomial(1, [[0.8], [0.9]], (2, 200))
    found = paired_difference(*([np.stack([hits, np.ones_like(hits)], -1)] for hits in (a, b)))
    expected = stats.ttest_rel(b, a)
    assert found.p == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_a_run_does_not_differ_from_itself_and_nothing_is_made_up():
    tally = np.array([[1, 1], [0, 1], [1, 1]])
    same = paired_difference([tally], [tally])
    assert (same.difference, same.low, same.high, same.p) == (0, 0, 0, 1)
    assert paired_difference([tally], [0 * tally]) is None


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_the_interval_over_seeds_is_students():
    assert margin_over_seeds([1, 2, 3]) == pytest.approx(4.303 / 3**0.5, rel=1e-3)


def test_an_interval_stays_within_what_a_difference_can_be():
    def run(right):
        return np.array([[line < right, 1] for line in range(20)])

    found = paired_difference([run(0), run(1)], [run(20), run(2)])
    assert (found.low, found.high) == (-1, 1)
