"""Every route from a model to an answer or a score gives what its run stored."""

import json
import shutil

import numpy as np
import pytest
from fastapi.testclient import TestClient

import icsl_jax
from icsl_jax.metrics.scores import percent
from icsl_jax.serve.routes import make_app
from icsl_jax.storage.trained_lines import TrainedLines
from tests import commands
from tests.alike import assert_alike


# One test to a recipe, so that two workers never train the same one.
def test_every_route_repeats_the_run(icsl, recipe, tmp_path):
    models = {
        "run": recipe.run,
        "copy": shutil.copytree(recipe.run / "model", tmp_path / "copy"),
        "ensemble": ",".join([str(recipe.run)] * 3),
    }
    if not (recipe.run / "model/method.py").exists():
        out, _ = icsl("export", recipe.run, tmp_path / "export", "--data", recipe.data)
        test, rest = recipe.metrics["test"], recipe.metrics["test_not_in_train"]
        assert f"{percent(test['sentence_accuracy'])} \n" in out
        assert f"include {test['n'] - rest['n']} lines that the model has trained on" in out
        models["export"] = tmp_path / "export"
        models["mixed ensemble"] = f"{tmp_path / 'export'},{recipe.run}"
    for name, model in models.items():
        check_answers(icsl, recipe, model, tmp_path, tolerance=0 if name == "copy" else 3e-4)
        check_scores(recipe, model, knows_its_lines=name not in ("copy", "export"))
    check_student(icsl, recipe, tmp_path)


def check_answers(icsl, recipe, model, tmp_path, tolerance):
    out, _ = icsl("predict", model, "--input", recipe.gold, "--json", "--trust-code")
    assert_alike([json.loads(line) for line in out.splitlines()], recipe.answers, abs=tolerance)

    (tmp_path / "out.jsonl").write_text(out, "utf-8")
    by_text = {u.text: u for u in icsl_jax.read(recipe.data)}
    gold = [by_text[answer["text"]] for answer in recipe.answers]  # With both tasks' labels.
    scores = icsl_jax.score(gold, tmp_path / "out.jsonl")
    assert_alike(recipe.metrics["test"], scores, abs=1e-3)

    app = make_app(icsl_jax.load(model, trust_code=True), hosts=None)
    with TestClient(app) as client:
        while client.get("/health").status_code != 200:
            pass
        reply = client.post("/predict", json={"texts": [u.text for u in gold]})
    assert_alike(reply.json(), recipe.answers, abs=3e-4)


def check_scores(recipe, model, knows_its_lines):
    scores = icsl_jax.evaluate(model, recipe.data, trust_code=True)
    assert_alike(scores, recipe.metrics["test"], abs=1e-3)
    if knows_its_lines:
        assert_alike(scores["not_in_train"], recipe.metrics["test_not_in_train"], abs=1e-3)
    if not recipe.config.get("data.shots"):
        on_train = icsl_jax.evaluate(model, recipe.data, split="train", trust_code=True)
        assert on_train["not_in_train"]["n"] <= recipe.metrics["dev"]["n"]


def check_student(icsl, recipe, tmp_path):
    keys = {"model.encoder": recipe.config["model.encoder"], "train.max_steps": 1}
    flags = commands.flags(keys | {"train.precision": "float32", "train.swapped_copies": 0})
    student = tmp_path / "student"
    icsl("distil", recipe.run, "--workdir", student, "--trust-code", *flags)
    ours, theirs = (json.loads((run / "config.json").read_text()) for run in (student, recipe.run))
    assert ours["model"]["task"] == theirs["model"]["task"]
    for split in ("train", "dev", "test"):
        assert ours["hashes"][split] == theirs["hashes"][split]
    lines = (TrainedLines.of_model(run / "model").arrays for run in (student, recipe.run))
    np.testing.assert_equal(*lines)


def test_a_benchmark_of_the_runs_own_files_is_split_as_the_run_split_it(icsl, train_recipe):
    recipe = train_recipe("slots, crf, fold")
    tests = ["--test", "own=nlupp_large", "--test", "other=nlupp"]
    icsl("train", "--workdir", recipe.run, *tests)
    metrics = json.loads((recipe.run / "metrics.json").read_text())
    assert metrics["tests"] == dict.fromkeys(("own", "other"), metrics["test"])
    assert_alike(icsl_jax.evaluate(icsl_jax.load(recipe.run), "nlupp"), metrics["test"], abs=1e-6)
    out, _ = icsl("evaluate", recipe.run, "nlupp_large", "--split", "train")
    assert "not in train" in out.splitlines()[0]


def test_a_student_of_a_students_copy_still_has_the_first_sample(quick, tmp_path):
    keys, teacher = quick | {"data.shots": 3, "train.max_steps": 1}, ""
    for seed in (1, 2, 3):
        icsl_jax.train(
            keys | {"seed": seed, "distil.teacher": teacher}, run := tmp_path / f"{seed}"
        )
        teacher = shutil.copytree(run / "model", tmp_path / f"model{seed}")
    stored = (json.loads(path.read_text()) for path in tmp_path.glob("?/config.json"))
    assert len({config["hashes"]["train"] for config in stored}) == 1


@pytest.mark.parametrize("key", ["model.start_from", "distil.unlabelled_path"])
def test_lines_from_an_earlier_stage_or_without_labels_count_as_trained_on(
    quick, data_dir, tmp_path, key
):
    test, first = data_dir / "plain/test.jsonl", tmp_path / "first"
    icsl_jax.train(quick | {"data.path": test, "data.dev_share": 0}, first)
    more = {key: first} if key == "model.start_from" else {key: test, "distil.teacher": first}
    metrics = icsl_jax.train(quick | more, tmp_path / "second")
    assert metrics["test_not_in_train"]["n"] == 0
    assert icsl_jax.evaluate(tmp_path / "second", test)["not_in_train"]["n"] == 0


def test_matches_by_chance_are_not_shown_as_lines_in_train(trained, tmp_path):
    copy = shutil.copytree(trained / "model", tmp_path / "copy")
    new = [icsl_jax.Utterance(f"fly to gate {number}") for number in range(3000)]
    assert not TrainedLines.of_model(copy).among(new).any()
