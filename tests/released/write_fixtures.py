"""Write the folder `dc86e1d/` beside this file. It runs against a checkout of that commit:

    PYTHONPATH=RELEASED_CHECKOUT python tests/released/write_fixtures.py

The stored files stand for what users have on disk, so they are never written again. A later
release that changes a format adds a folder of its own.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import icsl_jax
from tests import tiny
from tests.commands import stop_after

CONFIG = {
    "data.path": "data",
    "data.max_length": 96,
    "model.encoder": "encoder",
    "model.pooling": "first",
    "train.epochs": 8,
    "train.batch_size": 8,
    "train.keep": "best",
    "train.learning_rate": 3e-3,
    "train.head_rate_factor": 3.0,
    "train.slot_loss_weight": 2.0,
    "train.share_tag_parts": True,
    "train.precision": "float32",
    "train.checkpoint_every": 29,
}
CRF = {"model.slot_head": "crf", "model.pooling": "mean", "train.adam_bias_correction": False}
NO_SETTINGS = {
    "data.path": "few.yml",
    "model.encoder": "encoder",
    "train.precision": "float32",
    "train.checkpoint_every": 20,
}


def icsl(*arguments):
    return subprocess.check_output([sys.executable, "-m", "icsl_jax", *arguments])


def write_runs_with_no_settings():
    """On five lines an intent and a lookup table, for which later releases choose otherwise."""
    Path("few.yml").write_text(tiny.FIVE_SHOT_YAML, encoding="utf-8")
    icsl_jax.train(NO_SETTINGS)
    (run,) = Path("runs").iterdir()
    (run / "log.jsonl").rename("few.log.jsonl")
    Path("few.predictions.jsonl").write_bytes(icsl("predict", run, "--input", "few.yml", "--json"))
    shutil.rmtree(run)
    with suppress(KeyboardInterrupt):
        icsl_jax.train(NO_SETTINGS, on_progress=stop_after(25))
    run.rename("few_half")
    Path("runs").rmdir()
    forget_absolute_paths("few_half")
    about = {"config": NO_SETTINGS, "default_workdir": run.as_posix()}
    Path("few.json").write_text(json.dumps(about, indent=2) + "\n")


def forget_absolute_paths(run):
    for note in Path(run).rglob("commit_success.txt"):  # Orbax notes its own in it.
        note.write_text(note.read_text().replace(f"{Path.cwd()}/", ""))


def write_runs_and_models():
    Path("data").mkdir()
    tiny.write_encoder(Path("encoder"))
    for seed, (split, count) in enumerate({"train": 90, "dev": 20, "test": 20}.items()):
        tiny.write_records(Path(f"data/{split}.jsonl"), tiny.utterances(count, seed))

    icsl_jax.train(CONFIG)
    (run,) = Path("runs").iterdir()
    run.rename("finished")
    try:
        icsl_jax.train(CONFIG, on_progress=stop_after(40))  # No checkpoint holds this epoch.
    except KeyboardInterrupt:
        run.rename("half")
    icsl_jax.train(CONFIG | CRF, "runs/crf")
    Path("runs/crf/model").rename("crf")
    Path("runs/crf/log.jsonl").rename("crf.log.jsonl")
    shutil.rmtree("runs")
    shutil.rmtree("finished/checkpoints/96")
    forget_absolute_paths("half")
    icsl("export", "finished", "int8", "--int8")

    for model in ("finished", "crf", "int8"):
        predictions = icsl("predict", model, "--input", "data/test.jsonl", "--json")
        Path(f"{model}.predictions.jsonl").write_bytes(predictions)
    about = {"config": CONFIG, "crf": CRF, "default_workdir": run.as_posix()}
    Path("about.json").write_text(json.dumps(about, indent=2) + "\n")


if __name__ == "__main__":
    folder = Path(__file__).with_name("dc86e1d")
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    if not Path("about.json").exists():
        write_runs_and_models()
    if not Path("few.json").exists():
        write_runs_with_no_settings()
