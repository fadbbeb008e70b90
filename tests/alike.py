"""Comparing what two routes gave."""

import pytest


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
