"""Whole commands from data to a trained and scored model, beside what people would use instead."""

import json
import sys
from pathlib import Path

from benchmarks.bench import HERE, Bench, Table
from benchmarks.turns import race_to_the_end, run_alone
from icsl_jax.config.files import read_config
from icsl_jax.config.keys import DataSettings, ModelSettings
from icsl_jax.data.loading import load_splits
from icsl_jax.metrics.scores import percent
from icsl_jax.system import atomic


def against_tuned(bench: Bench) -> Table:
    """Seconds of a data set's config with the real MiniLM, with the compilation cache warm"""
    name, encoder, data = bench.options.data, bench.encoder(ModelSettings.encoder), bench.data()
    config, rate, factor = "snips" if name == "snips" else "atis", 2e-4, 20
    epochs = read_config(config, {}).train.epochs
    keys = {"learning_rate": rate, "head_rate_factor": factor, "precision": bench.precision}
    command = [
        *(sys.executable, "-m", "icsl_jax", "train", data, "--workdir", "FOLDER"),
        *("--config", config, f"--config.model.encoder={encoder}"),
        *(f"--config.train.{key}={value}" for key, value in keys.items()),
    ]
    run_alone(bench.other(*command, "--config.train.max_steps=1"))
    peer = bench.other(
        *(bench.options.peer_python, HERE / "peer.py", encoder, data, "--log", "LOG"),
        *("--epochs", epochs, "--rate", rate, "--head-rate-factor", factor, "--score-dev"),
        *["--bfloat16"] * bench.bfloat16,
    )
    runs = {"icsl_jax": bench.other(*command), "tuned PyTorch": peer}
    race_to_the_end(list(runs.values()))
    table = [["", "epochs", "seconds", "ratio", "sentence accuracy on dev, at the end"]]
    for title, run in runs.items():
        scores, ratio = run.epochs(), peer.seconds / run.seconds
        last = percent(scores[-1]["dev"]["sentence_accuracy"])
        table.append([title, str(len(scores)), f"{run.seconds:.0f}", f"{ratio:.2f}", last])
    return table


def against_setfit(bench: Bench) -> Table:
    """5-shot Banking77 with its test set, and the same MiniLM. --peer-python needs setfit"""
    data, encoder = few_shot_data(bench), ModelSettings.encoder
    command = sys.executable, "-m", "icsl_jax", "train", data, "--workdir", "FOLDER"
    run_alone(bench.other(*command))
    ours = bench.other(*command)
    peer = bench.other(bench.options.peer_python, HERE / "setfit_peer.py", encoder, data, "LOG")
    race_to_the_end([ours, peer])
    accuracies = (
        json.loads(ours.log.with_name("metrics.json").read_text())["test"]["intent_accuracy"],
        json.loads(peer.log.read_text())["intent_accuracy"],
    )
    rows = [
        [title, f"{run.seconds:.0f}", f"{peer.seconds / run.seconds:.1f}", percent(accuracy)]
        for title, run, accuracy in zip(
            ("icsl_jax", "SetFit"), (ours, peer), accuracies, strict=True
        )
    ]
    return [["", "seconds", "ratio", "intent accuracy"], *rows]


def few_shot_data(bench: Bench) -> Path:
    """Without its dev set, which is four times its train, and which no user would have."""
    folder, splits = bench.scratch / "five-shot", load_splits(DataSettings(name="banking77_5shot"))
    for name, utterances in ("train", splits.train), ("test", splits.test):
        records = ({"text": each.text, "intent": each.intent} for each in utterances)
        atomic.write_json_lines(folder / f"{name}.jsonl", records)
    return folder
