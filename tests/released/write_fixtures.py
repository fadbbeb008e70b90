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
from pathlib import Path

import icsl_jax
from tests import tiny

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


def icsl(*arguments):
    return subprocess.check_output([sys.executable, "-m", "icsl_jax", *arguments])


def stop_after_an_epoch_that_no_checkpoint_holds(progress):
    if progress.step == 40:
        raise KeyboardInterrupt


def main():
    folder = Path(__file__).with_name("dc86e1d")
    (folder / "data").mkdir(parents=True)
    os.chdir(folder)
    tiny.write_encoder(Path("encoder"))
    for seed, (split, count) in enumerate({"train": 90, "dev": 20, "test": 20}.items()):
        tiny.write_records(Path(f"data/{split}.jsonl"), tiny.utterances(count, seed))

    icsl_jax.train(CONFIG)
    (run,) = Path("runs").iterdir()
    run.rename("finished")
    try:
        icsl_jax.train(CONFIG, on_progress=stop_after_an_epoch_that_no_checkpoint_holds)
    except KeyboardInterrupt:
        run.rename("half")
    icsl_jax.train(CONFIG | CRF, "runs/crf")
    Path("runs/crf/model").rename("crf")
    Path("runs/crf/log.jsonl").rename("crf.log.jsonl")
    shutil.rmtree("runs")
    shutil.rmtree("finished/checkpoints/96")
    for note in Path("half").rglob("commit_success.txt"):  # Orbax notes the absolute path in it.
        note.write_text(note.read_text().replace(f"{Path.cwd()}/", ""))
    icsl("export", "finished", "int8", "--int8")

    for model in ("finished", "crf", "int8"):
        predictions = icsl("predict", model, "--input", "data/test.jsonl", "--json")
        Path(f"{model}.predictions.jsonl").write_bytes(predictions)
    about = {"config": CONFIG, "crf": CRF, "default_workdir": run.as_posix()}
    Path("about.json").write_text(json.dumps(about, indent=2) + "\n")


if __name__ == "__main__":
    main()
