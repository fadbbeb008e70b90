"""Reading a run's metrics.json, which a study's results repeat for each of its runs."""

from collections.abc import Iterable, Mapping
from typing import Any

from icsl_jax.data.splits import Splits, content_hash, fields_hash


def scores_on(metrics: Mapping[str, Any], split: str) -> dict[str, Any] | None:
    """From a metrics.json: those of dev, of test, or of a test set by its name."""
    return metrics.get(split) if split in ("dev", "test") else metrics.get("tests", {}).get(split)


def scores_not_in_train(metrics: Mapping[str, Any], split: str) -> dict[str, Any] | None:
    """Those on a split's other lines, if the model has trained on some of its texts."""
    by_split = {name: metrics.get(f"{name}_not_in_train") for name in ("dev", "test")}
    by_split |= metrics.get("tests_not_in_train", {})
    whole, rest = scores_on(metrics, split), by_split.get(split)
    return rest if whole and rest and rest["n"] < whole["n"] else None


def score_columns(metrics: Mapping[str, Any], splits: Iterable[str]) -> dict[str, Any]:
    """By their titles: each split's scores, and beside them those on the lines not in train."""
    columns = {}
    for split in splits:
        columns[split] = scores_on(metrics, split)
        columns[f"{split} not in train"] = scores_not_in_train(metrics, split)
    return {title: scores for title, scores in columns.items() if scores}


def describe_stop(metrics: Mapping[str, Any]) -> str:
    """A sentence on why training ended before its last step, if it did."""
    train = metrics["train"]
    if not (cause := train.get("stopped_by")):
        return ""
    return (
        f"It was stopped early by {cause}, after step {train['steps']} of {train['planned_steps']}."
    )


def was_interrupted(metrics: Mapping[str, Any]) -> bool:
    """Unlike `train.patience`, `on_log` is no part of the recipe that the scores stand for."""
    return bool(metrics["train"].get("stopped_by") == "on_log")


def scored_splits(metrics: Mapping[str, Any]) -> list[str]:
    """Dev, test and the named sets, as far as the run has their scores."""
    return [name for name in ("dev", "test", *metrics.get("tests", {})) if scores_on(metrics, name)]


def unscored(metrics: Mapping[str, Any], splits: Splits) -> list[str]:
    """Test itself, and each named set that is new, has changed, or has only an inflated score."""
    hashes, rest = metrics.get("test_hashes", {}), metrics.get("tests_not_in_train", {})
    named = [
        name
        for name, part in splits.tests.items()
        if hashes.get(name) != content_hash(part)
        or metrics.get("test_field_hashes", {}).get(name) not in (None, fields_hash(part))
        or (name not in rest and splits.lines_in_train(name))
    ]
    return ["test", *named] if splits.test and not metrics.get("test") else named
