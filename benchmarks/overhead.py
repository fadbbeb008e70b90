"""What a run costs apart from its steps, beside another checkout of the package if one is given."""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks import inputs
from benchmarks.bench import HERE, Bench, Table
from benchmarks.bundled import python_path
from benchmarks.turns import run_alone
from benchmarks.whole import few_shot_data

Figures = dict[str, float]
_SIX_CELLS = """
config = "atis"
seeds = [0, 1, 2, 3, 4, 5]
split = "test"

[settings]
train.max_steps = 1
"""


def cells(bench: Bench) -> Table:
    """A study of six cells, each of four utterances and one step"""
    data, runs, study = (bench.scratch / name for name in ("four", "cells", "six.toml"))
    for name, utterances in bench.splits.parts.items():
        inputs.write_split(data / name, utterances[:4], 4)
    paths = {"data.path": str(data), "model.encoder": str(bench.encoder())}
    study.write_text(_SIX_CELLS + "".join(f"{k} = {json.dumps(v)}\n" for k, v in paths.items()))

    def measure(checkout: Path) -> Figures:
        seconds = _icsl(bench, checkout, "study", study, "--workdir", runs)
        run = runs / "base/seed-0"
        model = _megabytes(run / "model")
        found = {"seconds": seconds, "model, MB": model, "rest, MB": _megabytes(run) - model}
        for folder in (runs, study.with_suffix("")):
            shutil.rmtree(folder)
        return found

    return _side_by_side(bench, measure)


def ending(bench: Bench) -> Table:
    """Seconds at the end of a run of configs/atis.py that takes one step"""
    run = bench.scratch / "ending"
    keys = {"data.name": bench.options.data, "model.encoder": bench.encoder(), "train.max_steps": 1}
    flags = [f"--config.{key}={value}" for key, value in keys.items()]

    def measure(checkout: Path) -> Figures:
        _icsl(bench, checkout, "train", "--config", "atis", "--workdir", run, *flags)
        phases = json.loads((run / "metrics.json").read_text())["train"]["seconds_by_phase"]
        shutil.rmtree(run)
        return {"scoring and calibrating": phases["scoring"], "saving": phases["saving"]}

    return _side_by_side(bench, measure)


def few_shot(bench: Bench) -> Table:
    """Seconds of `icsl train` on 5-shot Banking77 with its test set"""
    data, run = few_shot_data(bench), bench.scratch / "few-shot"

    def measure(checkout: Path) -> Figures:
        seconds = _icsl(bench, checkout, "train", data, "--workdir", run)
        metrics = json.loads((run / "metrics.json").read_text())
        shutil.rmtree(run)
        accuracy = 100 * metrics["test"]["intent_accuracy"]
        return {"whole": seconds, **metrics["train"]["seconds_by_phase"], "accuracy": accuracy}

    return _side_by_side(bench, measure)


def _icsl(bench: Bench, checkout: Path, *arguments: object) -> float:
    command = bench.other(sys.executable, "-m", "icsl_jax", *arguments)
    # Its workers too must take the package from there, and not from the current folder.
    command.env = {
        **command.env,
        "PYTHONPATH": python_path(checkout.resolve()),
        "PYTHONSAFEPATH": "1",
    }
    return run_alone(command)


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def _side_by_side(bench: Bench, measure: Callable[[Path], Figures]) -> Table:
    """Medians over `--windows` rounds, after one that fills the compilation cache."""
    checkouts = {"this checkout": HERE.parent, "baseline": bench.options.baseline}
    checkouts = {name: path for name, path in checkouts.items() if path}
    rounds = [list(map(measure, checkouts.values())) for _ in range(1 + bench.options.windows)]
    table = [["", *checkouts, "ratio"]]
    for name in rounds[0][0]:
        values = [[each[name] for each in side] for side in zip(*rounds[1:], strict=True)]
        cells = [f"{median(side):.1f} ({min(side):.1f} to {max(side):.1f})" for side in values]
        has_ratio = values[1:] and median(values[1])
        ratio = f"{median(values[0]) / median(values[1]):.2f}" if has_ratio else ""
        table.append([name, *cells, ratio])
    return table
