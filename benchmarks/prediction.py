"""From text to record, beside the stock int8 encoder. Each function gives a table."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from statistics import median
from timeit import timeit

import numpy as np

from benchmarks.bench import HERE, Bench, Table
from benchmarks.predictors import STOCK
from icsl_jax.inference.viterbi import Viterbi
from icsl_jax.system.hardware import usable_cores

Turn = list[list[str]]
"""Calls, each with its texts."""
SECONDS_BETWEEN_TURNS = 0.2
"""Idle worker threads spin for a while, which would slow the next contender."""
_CALLS_IN_A_TURN = {1: 100, 16: 10, 1000: 1}
"""By the texts in a call."""


def answering(model: object) -> list[object]:
    return [sys.executable, HERE / "predictors.py", model]


def against_stock(bench: Bench) -> Table:
    """Milliseconds a text, by the texts in a call, and the speed against the stock encoder's"""
    commands = {STOCK: answering("--stock")}
    for model in bench.models:
        for name, int8 in ("int8 export", True), ("float export", False):
            commands[f"{model.parent.name}: {name}"] = answering(bench.export(model, int8))
        commands[f"{model.parent.name}: JAX"] = answering(model)
    # No text comes twice, unless the data runs out.
    texts = [utterance.text for utterance in bench.splits.texts()]
    order = np.resize(np.random.default_rng(0).permutation(len(texts)), 100_000)
    unseen = (texts[index] for index in order)
    turns = [
        [[next(unseen) for _ in range(size)] for _ in range(calls)]
        for _ in range(1 + 2 * bench.options.windows)
        for size, calls in _CALLS_IN_A_TURN.items()
    ]
    timed, kinds = in_turns(list(commands.values()), turns), len(_CALLS_IN_A_TURN)
    by_round = np.array([[median(turn) for turn in each] for each in timed])
    by_round = by_round.reshape(len(commands), -1, kinds)[:, 1:] / list(_CALLS_IN_A_TURN)
    times, ratios = np.median(1000 * by_round, 1), np.median(by_round[0] / by_round, 1)
    rows = [
        [name, *(f"{ms:.3f} ({ratio:.2f})" for ms, ratio in zip(*row, strict=True))]
        for name, *row in zip(commands, times, ratios, strict=True)
    ]
    return [["", *map(str, _CALLS_IN_A_TURN)], *rows]


def in_turns(
    commands: Sequence[Sequence[object]], turns: Sequence[Turn]
) -> list[list[list[float]]]:
    """The seconds of each command's calls, turn by turn."""
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes = [
            stack.enter_context(subprocess.Popen([*map(str, command)], **pipes))
            for command in commands
        ]
        seconds: list[list[list[float]]] = [[] for _ in commands]
        for turn in turns:
            for process, times in zip(processes, seconds, strict=True):
                print(json.dumps(turn), file=process.stdin, flush=True)
                times.append(json.loads(process.stdout.readline()))
                time.sleep(SECONDS_BETWEEN_TURNS)
    return seconds


def decoder(_: Bench) -> Table:
    """Milliseconds to decode a text of 40 words, idle and beside a busy process on each core"""
    table = [["slot types", "machine", "best path", "with repeats penalised", "marginals"]]
    for types in (5, 50, 500):
        rng, tags = np.random.default_rng(0), 2 * types + 1
        viterbi, scores = Viterbi(rng.normal(size=(tags + 1,) * 2)), 3 * rng.normal(size=(40, tags))
        scores[::4, 1] += 20  # So that a type is repeated.
        path, penalties = viterbi.best_valid_path(scores), 5.0 * (np.arange(tags) % 2)
        parts = [
            partial(viterbi.best_valid_path, scores),
            partial(viterbi.with_repeats_penalised, scores, path, penalties),
            partial(viterbi.log_marginals, scores),
        ]
        for machine, others in ("idle", 0), ("busy", usable_cores()):
            with ExitStack() as stack:
                for _other in range(others):
                    spinning = subprocess.Popen([sys.executable, "-c", "while True: pass"])
                    stack.enter_context(spinning)
                    stack.callback(spinning.kill)
                times = [f"{1000 * timeit(part, number=20) / 20:.2f}" for part in parts]
            table.append([str(types), machine, *times])
    return table
