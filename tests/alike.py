"""Comparing what two routes gave."""

import pytest

from icsl_jax.storage.run_metrics import scores_not_in_train, scores_on


def assert_alike(actual, expected, **tolerance):
    """Nested JSON, with numbers compared to within rounding."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_alike(actual[key], value, **tolerance)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair, **tolerance)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, **tolerance)
    else:
        assert actual == expected


def as_evaluated(metrics, split="test"):
    """What `evaluate` gives for a split of a run with these metrics."""
    rest = scores_not_in_train(metrics, split)
    return scores_on(metrics, split) | ({"not_in_train": rest} if rest else {})
