"""Every command as a whole process, on a data set and on ten times as much."""

import random
import sys
from collections.abc import Sequence
from dataclasses import replace

from benchmarks import inputs
from benchmarks.bench import Bench, Table
from benchmarks.turns import run_alone
from icsl_jax import Utterance


def at_two_sizes(bench: Bench) -> Table:
    """Seconds of each command, on the data and on ten times as much. Training takes one step"""
    _seconds(bench, 1, "first")  # It fills the compilation cache.
    small, large = (_seconds(bench, times, "timed") for times in (1, 10))
    rows = [[verb, f"{small[verb]:.1f}", f"{large[verb]:.1f}"] for verb in small]
    return [["", "the data", "ten times as much"], *rows]


def _seconds(bench: Bench, times: int, name: str) -> dict[str, float]:
    folder = bench.scratch / f"verbs-{name}-{times}"
    data, runs, export = folder / "data", folder / "runs", folder / "export"
    test, predicted = data / "test", runs / "0/predictions/test.jsonl"
    for split, utterances in bench.splits.parts.items():
        inputs.write_split(data / split, _varied(utterances, times), times * len(utterances))
    short = f"--config.model.encoder={bench.encoder()}", "--config.train.max_steps=1"
    commands: dict[str, tuple[object, ...]] = {
        "check": ("check", data),
        "convert": ("convert", data, folder / "converted.jsonl"),
        "train": ("train", data, "--workdir", runs / "0", *short),
        "distil": ("distil", runs / "0", "--workdir", runs / "1", *short),
        "predict": ("predict", runs / "0", "--input", test, "--json"),
        "evaluate": ("evaluate", runs / "0", test),
        "score": ("score", test, predicted),
        "compare": ("compare", runs / "0", runs / "1"),
        "runs": ("runs", runs),
        "export": ("export", runs / "0", export),
        "predict, export": ("predict", export, "--input", test, "--json"),
    }
    command = sys.executable, "-m", "icsl_jax"
    return {verb: run_alone(bench.other(*command, *rest)) for verb, rest in commands.items()}


def _varied(utterances: Sequence[Utterance], times: int) -> list[Utterance]:
    """Each further copy ends in two other words, since repeats could be spared some work."""
    rng, words = random.Random(0), [word for each in utterances for word in each.text.split()]
    copies = (
        replace(each, text=" ".join([each.text, *rng.choices(words, k=2)]), words=None)
        for each in [*utterances] * (times - 1)
    )
    return [*utterances, *copies]
