"""Comparing finished runs on the utterances that they were all scored on."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from icsl_jax.data.sources import read
from icsl_jax.errors import UserError
from icsl_jax.metrics.paired import Difference, paired_difference
from icsl_jax.metrics.scores import TITLES, Tally, tallies
from icsl_jax.storage.identity import mixes_sources
from icsl_jax.storage.run_folder import RunFolder, scored_splits, scores_on

logger = logging.getLogger(__name__)
Group = str | os.PathLike[str] | Collection[str | os.PathLike[str]]


@dataclass(frozen=True)
class ScoredRun:
    path: Path
    data_hash: str
    task: str
    tallies: dict[str, Tally]
    config: dict[str, Any]


def compare(a: Group, b: Group, *, split: str | None = None) -> dict[str, dict[str, float] | None]:
    """For each score: the means `a` and `b`, their `difference` B - A, `low`, `high` and `p`.

    Each side is a run folder, a folder of runs, or a list of either. `split` is dev, the name of
    a test set, or test, which is the default unless a study on dev has left it unscored.
    """
    return as_json(differences(*read_sides(a, b, split or default_split(a, b))))


def default_split(a: Group, b: Group) -> str:
    if any(_is_held_back(run) for group in (a, b) for run in find_runs(group)):
        logger.warning("A study on dev has left test unscored, so this compares dev.")
        return "dev"
    return "test"


def _is_held_back(run: RunFolder) -> bool:
    has_test = (run.read_metrics() or {}).get("test")
    return not has_test and not run.read_config()["train"]["score_test"]


def as_json(found: Mapping[str, Difference | None]) -> dict[str, dict[str, float] | None]:
    return {name: asdict(each) if each else None for name, each in found.items()}


def read_sides(a: Group, b: Group, split: str) -> tuple[list[ScoredRun], list[ScoredRun]]:
    """With warnings of what would make their comparison say less than it seems to."""
    first, second = ([read_scored(run, split) for run in find_runs(group)] for group in (a, b))
    if len(first) == len(second) == 1:
        logger.warning(
            "With one run on each side this compares two models, not two recipes. Give several "
            "seeds of each for that."
        )
    is_mixed = [mixes_sources([run.config for run in side]) for side in (first, second)]
    for side, group, mixed in zip("AB", (a, b), is_mixed, strict=True):
        if mixed:
            logger.warning("%s (%s) mixes sources: its runs come from different code.", side, group)
    if not any(is_mixed) and first[0].config["sources"] != second[0].config["sources"]:
        logger.warning("A and B were trained by different sources of icsl_jax.")
    return first, second


def find_runs(group: Group) -> list[RunFolder]:
    """The runs in a run folder, a folder of run folders, or several of these."""
    if isinstance(group, str | os.PathLike):
        group = [group] if Path(group).exists() else os.fspath(group).split(",")
    runs = []
    for name in group:
        if not Path(name).is_dir():
            raise UserError(f"{name} is not a folder. Give a run folder, or a folder of runs.")
        folders = [Path(name)] if RunFolder(Path(name)).exists() else sorted(Path(name).iterdir())
        if not (found := [run for run in map(RunFolder, folders) if run.exists()]):
            raise UserError(f"{name} holds no runs. Give a run folder, or a folder of runs.")
        runs += found
    if not runs:
        raise UserError("One side has no runs. Give a run folder, or a folder of runs.")
    return list({run.path.resolve(): run for run in runs}.values())


def read_scored(run: RunFolder, split: str) -> ScoredRun:
    metrics = run.read_metrics()
    if metrics is None:
        raise UserError(f"The run in {run.path} has not finished. Repeat its train command first.")
    config = run.read_config()
    if split == "test_not_in_train" or not scores_on(metrics, split):
        held = scored_splits(metrics)
        if split == "test" and _is_held_back(run):
            raise UserError(
                f"The run in {run.path} has not been scored on test, as a study on dev leaves it. "
                "Give --split dev, or score test with the study's `choose` or `split`."
            )
        advice = f"Choose another with --split: {', '.join(held)}." if held else "It has none."
        raise UserError(f"The run in {run.path} has no {split} set. {advice}")
    data_hash = (config["hashes"] if split in ("dev", "test") else metrics["test_hashes"])[split]
    gold, predicted = map(read, run.records(split))
    return ScoredRun(run.path, data_hash, config["model"]["task"], tallies(gold, predicted), config)


def differences(a: Sequence[ScoredRun], b: Sequence[ScoredRun]) -> dict[str, Difference | None]:
    """B - A for each score, or `None` where a side does not have it."""
    for run in (*a, *b):
        if run.data_hash != a[0].data_hash:
            raise UserError(
                f"{a[0].path} and {run.path} were scored on different data, so they cannot be "
                "compared. Compare runs on one data set."
            )
    found = {
        name: paired_difference(*([run.tallies[name] for run in side] for side in (a, b)))
        for name in TITLES
    }
    # A single task's sentence accuracy asks less than a joint model's does.
    if len({run.task for run in (*a, *b)}) > 1:
        found["sentence_accuracy"] = None
    return found
