"""`model.start_from`: no label is forgotten, and dev is new to every stage."""

import shutil
from dataclasses import asdict

import pytest

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.storage.trained_lines import may_have_learnt, record_lines
from icsl_jax.system import atomic
from icsl_jax.system.checksums import write_tensors
from icsl_jax.training.resolve import resolve_config
from tests import tiny

ADDED = [Utterance(f"open at {hour}", "hours") for hour in range(30)]


def second_stage(config, model, folder, train):
    keys = {key: value for key, value in config.items() if key != "data.path"}
    return resolve_config(keys | {"model.start_from": model}, folder, {"train": train})


def test_data_that_lacks_the_models_labels_is_refused(config, exact_run, tmp_path):
    greetings = [u for u in tiny.utterances(90) if u.intent == "greet"]
    with pytest.raises(UserError, match=r"knows \(alarm, flight, weather, .* in one folder"):
        second_stage(config, exact_run, tmp_path, greetings + ADDED)


@pytest.mark.parametrize("has_record", [True, False])
def test_dev_has_no_line_that_was_learnt_and_is_found_again_without_the_model(
    config, exact_run, tmp_path, has_record
):
    model, old = shutil.copytree(exact_run / "model", tmp_path / "model"), tiny.utterances(90)
    if not has_record:
        (model / "trained_lines.safetensors").unlink()
    assert not second_stage(config, model, tmp_path / "few", old + ADDED).splits.dev
    added = [Utterance(f"open at {hour}", "hours") for hour in range(200)]
    run = second_stage(config, model, tmp_path / "run", old + added)
    assert {u.intent for u in run.splits.dev} == {"hours"}
    assert set(old) <= set(run.splits.train)

    stored = run.origin | asdict(run.stored_settings) | {"hashes": run.hashes}
    run.folder.path.mkdir()
    atomic.write_json(run.folder.config, stored)
    shutil.rmtree(model)
    assert second_stage(config, model, tmp_path / "run", old + added).splits == run.splits


def test_with_no_dev_a_later_stage_keeps_the_confidences(config, trained, tmp_path):
    keys = config | {"model.start_from": str(trained), "train.max_steps": 1}
    assert icsl_jax.train(keys, tmp_path, data=tiny.utterances(90) + ADDED)["dev"] is None
    old, new = (icsl_jax.load(run).spec.calibration for run in (trained, tmp_path))
    assert (new.temperature, new.slot_slope) == (old.temperature, old.slot_slope) != (1, 1)


def test_the_record_covers_every_stage_and_proves_no_line(tmp_path):
    lines = [Utterance(f"line {number}") for number in range(6000)]
    (first := tmp_path / "first").mkdir()
    assert record_lines(lines, first) == {}
    write_tensors(first / "trained_lines.safetensors", record_lines(lines[:500], None))
    write_tensors(tmp_path / "trained_lines.safetensors", record_lines(lines[500:1000], first))
    found = may_have_learnt(tmp_path, [Utterance("Line 7!"), *lines])
    assert found[:1001].all()
    assert found[1001:].mean() == pytest.approx(2 / 64, abs=0.01)
