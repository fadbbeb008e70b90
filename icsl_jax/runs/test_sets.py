"""Which test sets a run is asked to score, and which of them it has scored."""

from collections.abc import Mapping
from typing import Any

from icsl_jax.data.splits import Splits, content_hash
from icsl_jax.metrics.scores import Scores


def scores_on(metrics: Mapping[str, Any], split: str) -> Scores | None:
    """From a metrics.json: those of dev, of test, or of a test set by its name."""
    is_named = split not in ("dev", "test", "test_not_in_train")
    return metrics.get("tests", {}).get(split) if is_named else metrics.get(split)


def scored_splits(metrics: Mapping[str, Any]) -> list[str]:
    """Dev, test and the named sets, as far as the run has their scores."""
    return [name for name in ("dev", "test", *metrics.get("tests", {})) if scores_on(metrics, name)]


def unscored(metrics: Mapping[str, Any], splits: Splits) -> list[str]:
    """Test itself, and each named set that is new to the run or has changed."""
    hashes = metrics.get("test_hashes", {})
    named = [name for name, part in splits.tests.items() if hashes.get(name) != content_hash(part)]
    return ["test", *named] if splits.test and not metrics.get("test") else named
