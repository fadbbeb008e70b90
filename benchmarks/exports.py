"""Exports beside their models and beside PyTorch. Each function gives a table."""

import shutil
import sys
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from statistics import median

import icsl_jax
from benchmarks.bench import HERE, Bench, Table
from benchmarks.prediction import answering, in_turns
from benchmarks.turns import race_to_the_end
from icsl_jax.export.agreement import answer
from icsl_jax.metrics.evaluation import score_model
from icsl_jax.metrics.scores import percent
from icsl_jax.storage import model_folder
from icsl_jax.storage.run_folder import training_settings
from icsl_jax.system import atomic

TEXTS_IN_A_TURN = 50


def exports(bench: Bench) -> Table:
    """Each model's exports, on test. Latency is the median for one utterance, text to record"""
    gold = bench.splits.test
    rows, commands = [], []
    for model in bench.models:
        encoder = bench.encoder(training_settings(model)["model"]["encoder"])
        peer = [bench.options.peer_python, HERE / "peer.py", encoder, bench.data(), "--one-by-one"]
        rows.append([f"{model.parent.name}: its encoder in PyTorch eager", "", "", "", ""])
        commands.append(peer)
        reference = None
        for name, folder in (
            ("JAX", model),
            ("float export", bench.export(model, int8=False)),
            ("int8 export", bench.export(model, int8=True)),
        ):
            scores, predictions = score_model(icsl_jax.load(folder), gold)
            reference = reference or predictions
            same = sum(answer(a) == answer(b) for a, b in zip(reference, predictions, strict=True))
            rows.append(
                [
                    f"{model.parent.name}: {name}",
                    f"{sum(file.stat().st_size for file in model_folder.files(folder)) / 1e6:.0f}",
                    f"{same} of {len(gold)}",
                    percent(scores["intent_accuracy"]),
                    percent(scores["slot_f1"]),
                ]
            )
            commands.append(None if folder is model else answering(folder))

    timed = iter(_latencies([each for each in commands if each], [u.text for u in gold]))
    peers: list[float] = []
    for row, command in zip(rows, commands, strict=True):
        seconds = next(timed) if command else None
        peers += [seconds] if command and "--one-by-one" in command else []
        ratios = (f"{peers[i] / seconds:.1f}" for i in (-1, 0))
        row += [f"{1000 * seconds:.2f}", *ratios] if seconds else ["", "", ""]
    header = ["", "MB", "same answer", "intent (same set)", "slot F1", "ms"]
    return [[*header, "speed against its PyTorch", "against the first PyTorch"], *rows]


def scope_cost(bench: Bench) -> Table:
    """Each export's median latency for one utterance, with and without out-of-scope detection"""
    table, texts = [["", "ms without", "ms with", "ratio"]], [u.text for u in bench.splits.test]
    for index, model in enumerate(bench.models):
        plain = shutil.copytree(model, bench.scratch / f"without-scope-{index}")
        description = model_folder.read_description(plain)
        del description["scope"]
        atomic.write_json(plain / model_folder.DESCRIPTION, description)
        for name in ("float", "int8"):
            folders = [bench.export(each, int8=name == "int8") for each in (plain, model)]
            commands = [answering(each) for each in folders]
            without, within = _latencies(commands, texts)
            times = (f"{1000 * without:.2f}", f"{1000 * within:.2f}", f"{within / without:.3f}")
            table.append([f"{model.parent.name}: {name}", *times])
    return table


def _latencies(commands: Sequence[Sequence[object]], texts: Sequence[str]) -> list[float]:
    """Each command's median over the texts. They take turns, and the first turn warms up."""
    starts = [0, *range(0, len(texts), TEXTS_IN_A_TURN)]
    turns = [[[text] for text in texts[start : start + TEXTS_IN_A_TURN]] for start in starts]
    return [median(chain.from_iterable(each[1:])) for each in in_turns(commands, turns)]


def whole_process(bench: Bench) -> Table:
    """icsl predict for one text on the last model's exports, as a whole process: median of 5"""
    table = [["export", "seconds", "peak MB"]]
    for name in ("float", "int8"):
        folder: Path = bench.export(bench.models[-1], int8=name == "int8")
        command = (sys.executable, "-m", "icsl_jax", "predict", folder, "fly to San Jose")
        runs = [bench.other(*command) for _ in range(5)]
        for run in runs:
            race_to_the_end([run])
        seconds, peak = median(run.seconds for run in runs), max(run.peak_bytes for run in runs)
        table.append([name, f"{seconds:.2f}", f"{peak / 1e6:.0f}"])
    return table
