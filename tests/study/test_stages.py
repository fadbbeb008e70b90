"""Variants that start from another's runs, and the scores that a method adds to a study."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.config.keys import Settings
from icsl_jax.config.method_file import read_method
from icsl_jax.metrics.custom_scores import CustomScores
from icsl_jax.metrics.paired import paired_difference
from icsl_jax.metrics.scores import tallies
from icsl_jax.storage.identity import model_sha256
from icsl_jax.study.design import read_study
from tests import commands

pytestmark = pytest.mark.usefixtures("in_this_process", "icsl")
RIGHT = """
def metrics(gold, predicted, config):
    return {"right": sum(g.intent == p.intent for g, p in zip(gold, predicted)) / len(gold)}
"""


def stages(first, hidden="[]"):
    return f"""hidden = {hidden}
[settings]
train.epochs = 1
[variants]
second = {{ model.start_from = "@first" }}
first = {{ {first} }}
"""


def start_of(run):
    return json.loads(Path(run, "config.json").read_text())["hashes"]["encoder"]


@pytest.mark.slow
def test_masked_words_and_then_the_task_run_seed_by_seed(write, in_this_process):
    mlm = f'method.path = "{commands.ROOT}/experiments/methods/mlm.py"'
    results = icsl_jax.run_study(write(stages(mlm, '["first"]'), seeds=[0, 1]))
    assert in_this_process[-2:] == ["second, seed 0", "second, seed 1"]
    for seed in ("seed-0", "seed-1"):
        assert start_of(f"runs/s/second/{seed}") == model_sha256(Path(f"runs/s/first/{seed}/model"))
    assert list(results["variants"]) == ["base", "second"]
    assert results["variants"]["second"]["config"]["model"]["start_from"] == "@first"
    assert icsl_jax.compare("runs/s/base", "runs/s/second", split="dev")["slot_f1"]

    # The runs are found again in another place.
    Path("runs/s").rename("moved")
    assert icsl_jax.run_study("s.toml", "moved") == results and len(in_this_process) == 6


def test_a_later_stage_follows_the_earlier_one_when_that_fails_or_is_run_again(
    write, in_this_process
):
    with pytest.raises(UserError, match="second, seed 0 failed: the run that it starts from"):
        icsl_jax.run_study(write(stages("train.frozen_layers = 9")))
    icsl_jax.run_study(write(stages("train.learning_rate = 1e-4")))
    before = start_of("runs/s/second/seed-0")
    with pytest.raises(UserError, match="--rerun first"):
        icsl_jax.run_study(write(stages("train.learning_rate = 1e-3")))
    del in_this_process[:]
    results = icsl_jax.run_study("s.toml", rerun="first")
    assert in_this_process == ["first, seed 0", "second, seed 0"]
    assert start_of("runs/s/second/seed-0") != before
    assert icsl_jax.run_study("s.toml") == results and len(in_this_process) == 2


def test_a_stage_is_that_of_the_same_data_and_point(write):
    body = 'data = ["demo", "atis"]\n' + stages("") + "[grid]\ntrain.batch_size = [4]"
    starts = {
        c.variant: c.earlier.variant for c in read_study(write(body), None).cells if c.earlier
    }
    assert len(starts) == 4
    assert all(name.replace("second", "first") == start for name, start in starts.items())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (stages('model.start_from = "@second"'), "starts from itself"),
        (stages('model.start_from = "@frist"'), "no variant. Did you mean first"),
        (stages("", '["second"]'), "no variant that another starts from"),
        ('scores = ["rihgt"]\n[variants.a]\nmethod.path = "a.py"', "Did you mean right"),
        (
            'scores = ["right"]\n[variants]\na.method.path = "a.py"\nb.method.path = "b.py"',
            "means something else in b",
        ),
    ],
)
def test_a_mistake_is_found_before_any_cell_runs(write, in_this_process, body, message):
    Path("a.py").write_text(RIGHT)
    Path("b.py").write_text(RIGHT.replace("==", "!="))
    with pytest.raises(UserError, match=message):
        icsl_jax.run_study(write(body))
    assert not in_this_process


def test_a_methods_score_is_given_to_the_base_too_and_can_choose(write):
    Path("mine.py").write_text(RIGHT)
    body = """choose = "right"
scores = ["right", "intent_accuracy"]
[settings]
train.learning_rate = 1e-6
[variants]
mine = { method.path = "mine.py", train.learning_rate = 3e-3 }
"""
    results = icsl_jax.run_study(write(body))
    assert results["winners"] == {"base": "mine"}
    for part, split in ((results, "dev"), (results["test"], "test")):
        for variant in part["variants"].values():
            scores = variant["runs"][0][split]
            assert scores["right"] == pytest.approx(scores["intent_accuracy"])
        tests = part["variants"]["mine"]["against_base"]
        assert tests["right"] == pytest.approx(tests["intent_accuracy"])
    assert "Right on dev" in Path("s/table.md").read_text("utf-8")


def test_the_jackknifes_interval_is_near_the_exact_one(tmp_path):
    (tmp_path / "mine.py").write_text(RIGHT)
    own, rng = (
        CustomScores.of(read_method(tmp_path / "mine.py"), Settings()),
        np.random.default_rng(0),
    )
    gold = [Utterance("x", "a")] * 1000
    sides = [[Utterance("x", "ab"[int(rng.random() < p)]) for _ in gold] for p in (0.3, 0.2)]
    exact = paired_difference(*([tallies(gold, side)["intent_accuracy"]] for side in sides))
    found = paired_difference(*([own.tallies(gold, side)["right"]] for side in sides))
    assert found.difference == pytest.approx(exact.difference)
    assert found.high - found.low == pytest.approx(exact.high - exact.low, rel=0.25)


def test_each_of_three_methods_is_ablated_and_a_data_map_is_rerun(icsl, write, in_this_process):
    names = ("data_map", "mean_teacher", "logit_adjustment")
    for name in names:
        shutil.copy(commands.ROOT / f"experiments/methods/{name}.py", ".")
    kept = {f"no_{n}": [other for other in names if other != n] for n in names} | {"base": names}
    paths = {row: ",".join(f"{name}.py" for name in own) for row, own in kept.items()}
    body = f'[settings]\nmethod.path = "{paths.pop("base")}"\nmethod.tau = 2\ntrain.epochs = 2\n'
    body += "".join(f'[variants.{row}]\nmethod.path = "{path}"\n' for row, path in paths.items())
    icsl("study", write(body))
    runs = {row: Path(f"runs/s/{row}/seed-0") for row in kept}
    for row, run in runs.items():
        keys = json.loads((run / "config.json").read_text())["method"]
        assert keys.get("tau") == (2 if "logit_adjustment" in kept[row] else None)
        assert ("ema_decay" in keys) == ("mean_teacher" in kept[row])
        assert (run / "epochs/data_map.jsonl").exists() == ("data_map" in kept[row])
        is_as_base = commands.losses(run) == commands.losses(runs["base"])
        assert is_as_base == (row in ("base", "no_data_map"))

    in_this_process.clear()
    icsl("study", write(f"{body}train.max_steps = 3\n"), "--rerun", "no_logit_adjustment")
    assert in_this_process == ["no_logit_adjustment, seed 0"]
    for row, epochs in (("no_logit_adjustment", [1]), ("base", [1, 2])):
        records = commands.read_json_lines(runs[row] / "epochs/data_map.jsonl")
        assert [each["epoch"] for each in records] == [n for n in epochs for _ in range(90)]
    assert not list(Path("runs/s").glob(".rerun*"))
