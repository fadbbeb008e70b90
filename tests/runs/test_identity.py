"""A result belongs to the code and the weights that it came from."""

import json
import shutil
import subprocess
import sys

import pytest
from safetensors.numpy import load_file, save_file

import icsl_jax
from icsl_jax import UserError
from icsl_jax.storage import identity
from tests import commands


@pytest.mark.parametrize(
    ("key", "named"),
    [("model.encoder", "encoder"), ("model.start_from", "model"), ("distil.teacher", "teacher")],
)
def test_other_weights_under_the_same_path_are_another_run(
    config, encoder, trained, tmp_path, key, named
):
    source = shutil.copytree(encoder if named == "encoder" else trained / "model", tmp_path / "a")
    config = config | {key: source, "train.max_steps": 1, "train.swapped_copies": 0}
    metrics = icsl_jax.train(config, tmp_path / "run")
    assert icsl_jax.train(config, tmp_path / "run") == metrics
    weights = source / "model.safetensors"
    save_file({name: 2 * array for name, array in load_file(weights).items()}, weights)
    with pytest.raises(UserError, match=f"content of the {named} {source} has changed"):
        icsl_jax.train(config, tmp_path / "run")


def test_a_finished_run_is_read_without_its_encoder(config, encoder, tmp_path, caplog):
    config = config | {"model.encoder": shutil.copytree(encoder, tmp_path / "encoder")}
    metrics = icsl_jax.train(config, tmp_path / "run")
    shutil.rmtree(tmp_path / "encoder")
    assert icsl_jax.train(config, tmp_path / "run") == metrics
    assert "not checked for changes" in caplog.text


def test_a_run_records_each_source_whose_steps_it_holds(config, tmp_path, monkeypatch, caplog):
    config = config | {"train.checkpoint_every": 5}
    for source, last, expected in (("a", 3, ["a"]), ("b", 7, ["b"]), ("c", 9, ["b", "c"])):
        monkeypatch.setattr(identity, "SOURCE", source)
        with pytest.raises(KeyboardInterrupt):
            icsl_jax.train(config, tmp_path, on_progress=commands.stop_after(last))
        assert json.loads((tmp_path / "config.json").read_text())["sources"] == expected
    assert caplog.text.count("will mix the two") == 1


def test_the_sources_hash_follows_the_code_and_not_its_place(tmp_path):
    def hashed():
        program = "from icsl_jax.storage.identity import SOURCE; print(SOURCE, end='')"
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)

    package = shutil.copytree(commands.ROOT / "icsl_jax", tmp_path / "icsl_jax")
    assert hashed() == identity.SOURCE
    with (package / "training/loss.py").open("a") as stream:
        stream.write("EDITED = True\n")
    assert hashed() != identity.SOURCE
