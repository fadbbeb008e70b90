from itertools import combinations

import numpy as np
import pytest
from scipy.special import softmax

from icsl_jax import Utterance
from icsl_jax.confidence.calibrate import fit_temperature
from icsl_jax.data.labels import Labels
from icsl_jax.metrics.reliability import Judged, accuracy_by_coverage, calibration_error
from icsl_jax.metrics.scores import compute_scores


def chances_of_sets(scores, most):
    """By brute force. Single intents are sets of one."""
    intents, sizes = (scores[:-most], softmax(scores[-most:])) if most else (scores, [1])
    probabilities = {}
    for size, probability in enumerate(sizes, 1):
        sets = list(combinations(range(len(intents)), size))
        within = softmax([intents[list(each)].sum() for each in sets])
        probabilities |= dict(zip(map(frozenset, sets), probability * within, strict=True))
    return probabilities


def sized(most):
    return Labels((), (), "multi" if most else "joined", most)


@pytest.mark.parametrize("fewest", [0, 1])
@pytest.mark.parametrize("allowed", [None, [1], [0, 2, 3]])
def test_a_weighed_set_is_the_likeliest_by_brute_force(fewest, allowed):
    labels = Labels(
        tuple("abcd"),
        (),
        "multi",
        3,
        fewest,
        weighs_intents=True,
        intent_bonus=1.5,
        size_weight=0.4,
    )
    sizes_seen = set()
    for row in np.random.default_rng(0).normal(-1, 3, (60, len(labels.intent_outputs))):
        odds = {
            frozenset(each): np.exp(
                ((row[list(each)] + 1.5).sum() + 0.4 * row[4 + size - fewest]) / 2
            )
            for size in labels.set_sizes
            for each in combinations(range(4), size)
        }
        kept = {each: odds[each] for each in odds if each <= set(allowed or range(4))}
        choice = labels.kind.choose(row, 2.0, allowed)
        assert frozenset(choice.chosen) == max(kept, key=kept.get)
        assert choice.confidence == pytest.approx(max(kept.values()) / sum(kept.values()))
        assert choice.top == pytest.approx(sum(kept.values()) / sum(odds.values()))
        sizes_seen.add(len(choice.chosen))
    assert min(sizes_seen) == fewest


@pytest.mark.parametrize("most", [0, 3])
def test_the_temperature_undoes_a_known_overconfidence(most):
    rng = np.random.default_rng(0)
    true, is_right = rng.normal(0, 3, (800, 4 + most)), []
    for row in true:
        choice = sized(most).kind.choose(row, 1)
        expected = chances_of_sets(row, most)[frozenset(choice.chosen)]
        assert choice.confidence == pytest.approx(expected)
        is_right.append(rng.random() < expected)
    fitted = fit_temperature(list(2.5 * true), np.array(is_right), sized(most))
    assert fitted == pytest.approx(2.5, rel=0.15)


def test_a_set_has_as_many_intents_as_the_model_counts():
    assert sized(2).kind.choose(np.array([3.0, 4, -5, 6, -6]), 1).chosen == [1]
    assert sized(2).kind.choose(np.array([-1.0, 4, -5, -6, 6]), 1).chosen == [1, 0]


def test_a_small_dev_set_with_no_errors_does_not_make_the_model_certain():
    scores = [np.array([9.0, 0.0])] * 20
    temperature = fit_temperature(scores, np.ones(20, bool), sized(0))
    assert 0.9 < sized(0).kind.choose(scores[0], temperature).confidence < 0.995


def test_calibration_error_and_coverage_by_hand():
    answers = [Judged(1.0, True), Judged(1.0, False), Judged(0.5, True), Judged(0.1, False)]
    assert calibration_error(answers) == pytest.approx((2 * 0.5 + 0.5 + 0.1) / 4)
    assert accuracy_by_coverage(answers) == [(0.5, 0.5), (0.75, 2 / 3), (1, 0.5)]


def test_a_right_intent_that_is_rejected_is_not_right_in_scope():
    gold = [Utterance("x", intent) for intent in ("a", "a", "oos", "Out_of_scope", "oos")]
    guesses = [("a", False), ("a", True), ("a", True), ("oos", None), ("a", False)]
    scores = compute_scores(
        gold, [Utterance("x", intent, out_of_scope=flag) for intent, flag in guesses]
    )
    assert (scores["in_scope_accuracy"], scores["out_of_scope_recall"]) == (0.5, 2 / 3)
