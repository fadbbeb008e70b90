"""Write the fixtures of one released commit, into a folder of its name beside this file:

    PYTHONPATH=ITS_CHECKOUT python tests/released/write_fixtures.py COMMIT

The stored files stand for what users have on disk, so they are never written again. A release
that changes a format adds a folder. Git's history has the script that wrote `dc86e1d/`, whose
encoder and data the later folders share.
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
from tests.commands import ROOT, stop_after

FIRST = Path(__file__).resolve().with_name("dc86e1d")
SHARED = ("encoder", "data", "few.yml")
TINY = {"model.encoder": "encoder", "train.precision": "float32"}
OWN_RECIPE = TINY | {"train.epochs": 12, "train.learning_rate": 3e-3, "train.batch_size": 8}
CONFIGS = {
    "finished": OWN_RECIPE | {"data.path": "synonyms.jsonl", "data.test_path": "data/test.jsonl"},
    "few_half": TINY | {"data.path": "few.yml", "train.checkpoint_every": 20},
    "own_heads_half": OWN_RECIPE
    | {"data.path": "data", "method.path": "slot_gated.py", "train.checkpoint_every": 130},
    "sets": TINY | {"data.path": "sets.yml"},
    "names": TINY | {"data.labels": "labels.yml"},
    # Its prior on repeats is set, which no softmax head then had.
    "softmax": TINY | {"data.path": "few.yml", "model.slot_head": "softmax", "train.epochs": 8},
    "student_half": TINY
    | {"data.path": "data", "data.shots": 3, "distil.teacher": "teacher", "train.epochs": 20}
    | {"train.checkpoint_every": 10},
    "with_prompt_half": OWN_RECIPE
    | {"data.path": "data", "model.encoder": "prompted", "train.epochs": 2}
    | {"train.swapped_copies": 0, "train.checkpoint_every": 10},
}
LABELS = """\
intents:
  flight: fly to a city
  weather: is it cold
  wake_me:
"""
STUDY_CONFIG = """\
def get_config():
    return {
        "data.path": "data",
        "model.encoder": "encoder",
        "train.epochs": 2,
        "train.batch_size": 8,
        "train.learning_rate": 3e-3,
        "train.precision": "float32",
    }
"""
STUDY = """\
config = "study_config.py"
seeds = [0, 1]

[variants.CRF]
model.slot_head = "crf"
"""


def icsl(*arguments):
    return subprocess.check_output([sys.executable, "-m", "icsl_jax", *map(str, arguments)])


def train(name, **options):
    """In its default folder, whose name is returned."""
    with suppress(KeyboardInterrupt):
        icsl_jax.train(CONFIGS[name], **options)
    (run,) = Path("runs").iterdir()
    run.rename(name)
    return run.as_posix()


def store_predictions(name, model, data, *flags):
    Path(f"{name}.predictions.jsonl").write_bytes(
        icsl("predict", model, "--input", data, "--json", *flags)
    )


def write_typed_synonyms():
    """Oslo stands for an airport where one flies to, and for a city in the weather."""
    canonical = {"to": "OSL", "city": "Oslo, Norway"}
    records = [utterance.to_dict() for utterance in tiny.utterances(240)]
    for number, record in enumerate(records):
        record["text"] += f" {number}"  # Texts that differ give a dev set large enough for a scope.
        for slot in record["slots"]:
            if slot["value"] == "Oslo" and slot["label"] in canonical:
                slot["canonical"] = canonical[slot["label"]]
    lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    Path("synonyms.jsonl").write_text("".join(lines), encoding="utf-8")


def write_half_run_and_its_end(name, texts, last_step):
    run = Path(f"{name}_half")
    train(run.name)
    (run / "log.jsonl").rename(f"{name}.log.jsonl")
    (run / "model").rename(name)
    shutil.rmtree(run)
    store_predictions(name, name, texts, "--trust-code")
    return train(run.name, on_progress=stop_after(last_step))


def write_models_of_other_kinds():
    """Gives the runs' default folders."""
    Path("sets.yml").write_text(tiny.RASA_YAML, encoding="utf-8")
    Path("labels.yml").write_text(LABELS)
    workdirs = {name: train(name) for name in ("sets", "names", "softmax")}
    for name in workdirs:
        store_predictions(name, name, "data/test.jsonl")

    sample = {"data.path": "data", "data.shots": 3, "seed": 1, "train.epochs": 4}
    icsl_jax.train(TINY | sample, "teacher")
    workdirs["student_half"] = write_half_run_and_its_end("student", "data/test.jsonl", 15)
    tiny.write_prompt(shutil.copytree("encoder", Path("prompted")), "now: ")
    workdirs["with_prompt_half"] = write_half_run_and_its_end("with_prompt", "data/test.jsonl", 15)
    return workdirs


def write_runs():
    write_typed_synonyms()
    workdirs = {"finished": train("finished")}
    store_predictions("finished", "finished", "data/test.jsonl")
    icsl("export", "finished", "int8", "--int8")
    store_predictions("int8", "int8", "data/test.jsonl")
    for checkpoint in Path("finished/checkpoints").glob("[0-9]*"):
        shutil.rmtree(checkpoint)

    workdirs["few_half"] = write_half_run_and_its_end("few", "few.yml", 25)
    shutil.copy(ROOT / "experiments/methods/slot_gated.py", "slot_gated.py")
    workdirs["own_heads_half"] = write_half_run_and_its_end("own_heads", "data/test.jsonl", 135)
    Path("slot_gated.py").unlink()
    workdirs |= write_models_of_other_kinds()
    Path("runs").rmdir()
    about = {
        name: {"config": CONFIGS[name], "default_workdir": workdirs[name]} for name in workdirs
    }
    Path("about.json").write_text(json.dumps(about, indent=2) + "\n")


def write_study():
    Path("study_config.py").write_text(STUDY_CONFIG)
    Path("study.toml").write_text(STUDY)
    icsl("study", "study.toml", "--workdir", "cells")
    for folder in [Path("cells/.jobs"), *Path("cells").glob("*/*/checkpoints")]:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    folder = FIRST.with_name(sys.argv[1])
    folder.mkdir()
    os.chdir(folder)
    for name in SHARED:
        (shutil.copytree if (FIRST / name).is_dir() else shutil.copy)(FIRST / name, name)
    write_runs()
    write_study()
    for note in folder.rglob("commit_success.txt"):  # Orbax notes an absolute path in it.
        note.write_text(note.read_text().replace(f"{folder}/", ""))
    for name in SHARED:
        (shutil.rmtree if Path(name).is_dir() else os.remove)(name)
