import pytest

from icsl_jax import Utterance
from icsl_jax.metrics.reliability import OperatingPoint, sweep


def test_a_sweep_by_hand():
    true, guesses, confidences = zip(
        ("a", "a", 0.96),
        ("a#b", "b#a", 0.65),
        ("a", "b", 0.7),
        ("a", "a", 0.64999),
        ("a", "oos", 0.99),
        ("a", None, None),
        ("oos", "a", 0.8),
        ("oos", "a", 0.3),
        ("oos", "oos", 0.9),
        (None, "a", 0.9),
        strict=True,
    )
    predicted = [
        Utterance("x", guess, in_scope_confidence=confidence)
        for guess, confidence in zip(guesses, confidences, strict=True)
    ]
    found = sweep([Utterance("x", intent) for intent in true], predicted, 0.65)
    assert found.own == OperatingPoint(0.65, 4 / 9, 2 / 4, 2 / 6, 2 / 3, errors=5)
    assert [point.threshold for point in found.points[6:9]] == [0.6, 0.65, 0.7]
    assert found.points[0] == OperatingPoint(0, 6 / 9, 3 / 6, 3 / 6, 1 / 3, errors=5)
    assert found.points[-1] == OperatingPoint(0.99, 0, None, 0, 1, errors=6)
    assert found.curve[3] == pytest.approx((4 / 9, 2 / 4))


def test_a_round_threshold_is_listed_once_and_examples_without_intents_have_no_sweep():
    examples = [Utterance("x", "a", in_scope_confidence=0.5)]
    found = sweep(examples, examples, 0.0)
    assert found.points.count(found.own) == 1
    assert found.own.out_of_scope_recall is None
    assert sweep([Utterance("x")], examples, 0.0) is None
