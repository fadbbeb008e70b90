"""Comparing finished runs on the utterances that they were all scored on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icsl_jax.data.formats import read
from icsl_jax.errors import UserError
from icsl_jax.metrics.paired import Difference, paired_difference
from icsl_jax.metrics.scores import TITLES, Tally, tallies
from icsl_jax.runs.folder import RunFolder


@dataclass(frozen=True)
class ScoredRun:
    path: Path
    data_hash: str
    task: str
    tallies: dict[str, Tally]
    config: dict[str, Any]


def find_runs(group: str) -> list[RunFolder]:
    """The runs in a run folder, a folder of run folders, or several of these joined by commas."""
    runs = []
    for name in [group] if Path(group).exists() else group.split(","):
        if not Path(name).is_dir():
            raise UserError(f"{name} is not a folder. Give a run folder, or a folder of runs.")
        folders = [Path(name)] if RunFolder(Path(name)).exists() else sorted(Path(name).iterdir())
        if not (found := [run for run in map(RunFolder, folders) if run.exists()]):
            raise UserError(f"{name} holds no runs. Give a run folder, or a folder of runs.")
        runs += found
    return list({run.path.resolve(): run for run in runs}.values())


def read_scored(run: RunFolder, split: str) -> ScoredRun:
    metrics = run.read_metrics()
    if metrics is None:
        raise UserError(f"The run in {run.path} has not finished. Repeat its train command first.")
    if not metrics[split]:
        raise UserError(f"The run in {run.path} has no {split} set. Choose another with --split.")
    config = run.read_config()
    gold, predicted = (read(folder / f"{split}.jsonl") for folder in (run.gold, run.predictions))
    return ScoredRun(
        run.path, config["hashes"][split], config["model"]["task"], tallies(gold, predicted), config
    )


def compare(a: Sequence[ScoredRun], b: Sequence[ScoredRun]) -> dict[str, Difference | None]:
    """B - A for each score, or `None` where a side does not have it."""
    for run in (*a, *b):
        if run.data_hash != a[0].data_hash:
            raise UserError(
                f"{a[0].path} and {run.path} were scored on different data, so they cannot be "
                "compared. Compare runs on one data set."
            )
    differences = {
        name: paired_difference(*([run.tallies[name] for run in side] for side in (a, b)))
        for name in TITLES
    }
    # A single task's sentence accuracy asks less than a joint model's does.
    if len({run.task for run in (*a, *b)}) > 1:
        differences["sentence_accuracy"] = None
    return differences
