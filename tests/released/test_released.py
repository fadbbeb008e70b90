"""What the released commit stored still opens, resumes and gives the same results."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import icsl_jax
from icsl_jax import UserError
from icsl_jax.storage import identity
from tests import commands

STORED = Path(__file__).with_name("dc86e1d")
ABOUT = json.loads((STORED / "about.json").read_text())
CONFIG, WORKDIR = ABOUT["config"], Path(ABOUT["default_workdir"])
FEW = json.loads((STORED / "few.json").read_text())


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    Path("runs").mkdir()


def assert_alike(actual, expected, **tolerance):
    """Nested JSON, with numbers compared to within rounding."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_alike(actual[key], value, **tolerance)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair, **tolerance)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, **tolerance)
    else:
        assert actual == expected


def assert_same_log(path, stored):
    assert_alike(*map(commands.read_json_lines, (path, STORED / stored)), rel=1e-3)


def assert_predicts(icsl, model, data, stored, tolerance=3e-4):
    out, _ = icsl("predict", model, "--input", data, "--json")
    expected = commands.read_json_lines(STORED / stored)
    assert_alike([json.loads(line) for line in out.splitlines()], expected, abs=tolerance)


@pytest.mark.parametrize("model", ["finished", "crf", "int8"])
def test_a_model_gives_its_stored_predictions(icsl, model):
    tolerance = 0.01 if model == "int8" else 3e-4
    assert_predicts(icsl, model, "data/test.jsonl", f"{model}.predictions.jsonl", tolerance)


@pytest.mark.parametrize("model", ["finished", "int8", ["finished", "crf"]])
def test_a_models_scope_is_still_its_top_probability(model):
    for each in icsl_jax.load(model, threshold=0.7).predict(icsl_jax.read("data/test.jsonl")):
        assert each.in_scope_confidence == pytest.approx(each.confidence, abs=1e-4)
        assert each.out_of_scope == (each.in_scope_confidence < 0.7)


@pytest.mark.parametrize(
    ("changes", "log"), [({}, "finished/log.jsonl"), (ABOUT["crf"], "crf.log.jsonl")]
)
def test_training_gives_the_released_curve_with_dropout_on(changes, log):
    icsl_jax.train(CONFIG | changes, "new")
    assert_same_log(Path("new/log.jsonl"), log)
    # The released commit would take its threshold for one on the top probability.
    for name in ("config.json", "model/icsl.json"):
        assert json.loads(Path("new", name).read_text())["format_version"] == 3


def test_a_finished_run_is_found_by_its_name_and_only_read(caplog):
    Path("finished").rename(WORKDIR)
    assert icsl_jax.train(CONFIG) == json.loads((STORED / "finished/metrics.json").read_text())
    assert list(Path("runs").iterdir()) == [WORKDIR]
    assert "source of icsl_jax has changed" in caplog.text
    with pytest.raises(UserError, match=r"train\.clip_norm: 0\.0 there, 1\.0 now"):
        icsl_jax.train(CONFIG | {"train.clip_norm": 1}, WORKDIR)


def test_a_finished_run_takes_a_new_test_set_and_prints_without_the_later_scores(icsl):
    stored = json.loads((STORED / "finished/metrics.json").read_text())
    out, _ = icsl(*commands.train_arguments(CONFIG, "finished"), "--test", "again=data/test.jsonl")
    assert out.split()[:3] == ["dev", "test", "again"]
    metrics = json.loads(Path("finished/metrics.json").read_text())
    assert metrics.items() > stored.items()
    assert_alike(metrics["tests"]["again"], stored["test"], abs=1e-3)


def test_a_new_key_or_section_changes_neither_the_name_nor_the_run(monkeypatch):
    stored = json.loads(Path("finished/config.json").read_text())
    before = identity.recipe(stored)
    monkeypatch.setattr(identity, "_DEFAULTS", identity._DEFAULTS | {"new.key": 3})
    assert identity.recipe(stored) == identity.recipe(stored | {"new": {"key": 3}}) == before
    assert identity.recipe(stored | {"new": {"key": 4}}) == before | {"new.key": 4}


def test_a_half_finished_run_is_found_and_resumes_to_the_released_result():
    Path("half").rename(WORKDIR)
    steps = []
    icsl_jax.train(CONFIG, on_progress=lambda progress: steps.append(progress.step))
    assert steps == list(range(30, 97))
    assert_same_log(WORKDIR / "log.jsonl", "finished/log.jsonl")
    ours, theirs = (load_file(f"{run}/model/model.safetensors") for run in (WORKDIR, "finished"))
    assert ours.keys() == theirs.keys()
    # A key's bias has no true gradient, so Adam moves it by rounding noise alone.
    for name in (name for name in theirs if not name.endswith("qkv.bias")):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-3, err_msg=name)
    assert len(json.loads((WORKDIR / "config.json").read_text())["sources"]) == 2


@pytest.mark.parametrize("workdir", [None, "mine"])
def test_a_run_with_no_settings_goes_on_with_those_that_it_chose(icsl, workdir):
    run = Path("few_half").rename(workdir or FEW["default_workdir"])
    steps = []
    metrics = icsl_jax.train(FEW["config"], workdir, on_progress=lambda at: steps.append(at.step))
    assert (steps[0], metrics["train"]["utterances"], metrics["dev"]["n"]) == (21, 12, 3)
    assert_same_log(run / "log.jsonl", "few.log.jsonl")
    assert_predicts(icsl, run, "few.yml", "few.predictions.jsonl", 2e-3)
    assert icsl_jax.train(FEW["config"], workdir) == metrics
    assert list(Path("runs").iterdir()) == [run] * (workdir is None)
    assert icsl_jax.train(FEW["config"] | {"seed": 1})["train"]["utterances"] == 15


def test_the_folds_that_follow_a_released_one_are_trained_alike(icsl):
    arguments = [*commands.train_arguments(FEW["config"], "folds"), "--folds=2"]
    # As if the first fold had just begun: its config.json is all that is read of it.
    began = json.loads(Path("few_half/config.json").read_text())
    began["data"]["folds"], began["train"]["max_steps"], began["train"]["epochs"] = 2, 1, 1
    Path("folds/fold-1").mkdir(parents=True)
    Path("folds/fold-1/config.json").write_text(json.dumps(began | {"hashes": {}}))
    icsl(*arguments, "--config.train.max_steps=1", "--config.train.epochs=1")
    second = json.loads(Path("folds/fold-2/config.json").read_text())
    assert (second["model"]["intent_head"], second["data"]["dev_share"]) == ("linear", 0.1)
    assert second["format_version"] < 3


@pytest.mark.parametrize("damage", [Path.unlink, lambda log: log.write_bytes(b"\0" * 4096 + b"\n")])
def test_a_half_finished_run_without_its_log_gets_one_message(damage):
    damage(Path("half/log.jsonl"))
    with pytest.raises(UserError, match=r"log\.jsonl is missing or damaged"):
        icsl_jax.train(CONFIG, "half")


def test_a_finished_runs_model_is_rebuilt_exported_and_compared(icsl):
    shutil.rmtree("finished/model")
    icsl_jax.train(CONFIG, "finished")
    ours, theirs = (load_file(run / "finished/model/model.safetensors") for run in (Path(), STORED))
    np.testing.assert_equal(ours, theirs)
    assert_predicts(icsl, "finished", "data/test.jsonl", "finished.predictions.jsonl")
    icsl("export", "finished", "int8", "--int8")
    found = json.loads(icsl("compare", "finished", STORED / "finished", "--json")[0])
    assert found["slot_f1"]["difference"] == 0
