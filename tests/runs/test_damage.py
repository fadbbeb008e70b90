"""A run folder that was damaged, or left behind by a run that died."""

import json
import os
import shutil

import numpy as np
import orbax.checkpoint as ocp
import pytest

import icsl_jax
from icsl_jax import UserError
from tests import commands


@pytest.fixture(scope="module")
def config(config):
    return config | {"train.epochs": 3, "train.checkpoint_every": 17, "train.keep": "best"}


def stopped(config, folder, step):
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, folder, on_progress=commands.stop_after(step))
    return folder


@pytest.fixture(scope="module")
def originals(config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    icsl_jax.train(config, folder / "finished")
    stopped(config, folder / "half", 26)  # Its checkpoint is of step 17, and epoch 2 ended at 24.
    return folder


@pytest.fixture
def half(originals, tmp_path):
    return shutil.copytree(originals / "half", tmp_path / "half")


@pytest.fixture
def finished(originals, tmp_path):
    return shutil.copytree(originals / "finished", tmp_path / "finished")


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def delete(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def find_weights(checkpoint):
    """The file that holds the largest array of weights, and that array's bytes.

    Orbax lays its files out differently each time, so a fixed place may hold bytes that nothing
    reads, or moments that are zero already.
    """
    arrays = ocp.PyTreeCheckpointer().restore(checkpoint / "default")
    weights = max(
        (arrays[name] for name in arrays if name.startswith("state.params.")), key=np.size
    )
    stored = np.asarray(weights).tobytes()
    (path,) = (path for path in checkpoint.rglob("d/*") if stored in path.read_bytes())
    return path, stored


def zero_the_weights(path, stored):
    path.write_bytes(path.read_bytes().replace(stored, bytes(len(stored))))


def cut_the_weights(path, stored):
    os.truncate(path, path.read_bytes().index(stored) + len(stored) // 2)


def delete_the_weights(path, stored):
    path.unlink()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (zero_the_weights, "does not match its checksum"),
        (cut_the_weights, ""),
        (delete_the_weights, ""),
    ],
)
def test_a_damaged_checkpoint_is_refused(config, half, damage, cause):
    damage(*find_weights(half / "checkpoints/17"))
    with pytest.raises(UserError, match=rf"checkpoints/17 is damaged.*{cause}"):
        icsl_jax.train(config, half)


@pytest.mark.parametrize("damage", [commands.zero_the_middle, truncate, delete])
def test_damaged_best_weights_are_refused_before_training_goes_on(config, half, damage):
    damage(half / "checkpoints/best.safetensors")
    with pytest.raises(UserError, match=r"missing or damaged: best\.safetensors"):
        icsl_jax.train(config, half, on_progress=commands.stop_after(18))


@pytest.mark.parametrize("damage", [commands.zero_the_middle, delete])
def test_the_log_comes_back_from_the_checkpoint(config, half, finished, damage):
    damage(half / "log.jsonl")
    icsl_jax.train(config, half)
    assert commands.results(half) == commands.results(finished)


@pytest.mark.parametrize(("last", "dead"), [(14, [0.9]), (26, [0.1, 0.9])])
def test_weights_from_after_the_checkpoint_cannot_win(config, tmp_path, rig_dev, last, dead):
    rig_dev(*dead)
    stopped(config, tmp_path, last)
    rig_dev(0.2, 0.3, 0.4)
    assert icsl_jax.train(config, tmp_path)["train"]["best_epoch"] == 3


def test_a_kill_between_a_checkpoint_and_settling_the_best_weights_loses_nothing(
    config, half, finished
):
    (half / "checkpoints/best.safetensors").replace(half / "checkpoints/best.pending.safetensors")
    icsl_jax.train(config, half)
    assert commands.results(half) == commands.results(finished)


@pytest.mark.parametrize(
    ("name", "damage"), [("model", delete), ("model/model.safetensors", commands.zero_the_middle)]
)
def test_a_run_that_has_lost_its_model_says_so_and_keeps_its_scores(
    config, finished, name, damage, caplog
):
    damage(finished / name)
    with pytest.raises(UserError, match=r"again in another --workdir"):
        icsl_jax.load(finished)
    metrics = icsl_jax.train(config, finished, on_progress=pytest.fail)
    assert metrics == json.loads((finished / "metrics.json").read_text())
    assert "no checkpoints to rebuild" in caplog.text
