"""A result belongs to the code and the weights that it came from."""

import ast
import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from safetensors.numpy import load_file, save_file

import icsl_jax
from icsl_jax import UserError
from icsl_jax.storage import provenance
from icsl_jax.system import checksums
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


def test_steps_from_before_an_edit_are_refused_or_recorded(config, tmp_path, monkeypatch):
    def train_until(last, source, **options):
        monkeypatch.setattr(provenance, "source", lambda: source)
        with pytest.raises(KeyboardInterrupt):
            icsl_jax.train(config, tmp_path, on_progress=commands.stop_after(last), **options)
        return json.loads((tmp_path / "config.json").read_text())["sources"]

    config = config | {"train.checkpoint_every": 5}
    assert train_until(3, "a") == ["a"]
    assert train_until(7, "b") == ["b"]  # There was no checkpoint, so nothing of "a" is left.
    with pytest.raises(UserError, match=r"another --workdir or delete that folder.*--reuse"):
        train_until(9, "c")
    assert train_until(9, "c", reuse=True) == ["b", "c"]


def test_a_run_of_another_release_goes_on_until_this_one_is_edited(config, tmp_path, monkeypatch):
    config = config | {"train.checkpoint_every": 5}
    for version, source, last in (("1.0", "a", 7), ("2.0", "b", 12)):
        monkeypatch.setattr(provenance, "__version__", version)
        monkeypatch.setattr(provenance, "source", lambda source=source: source)
        if version == "1.0":
            monkeypatch.setattr(provenance, "versions", lambda: {"icsl_jax": "1.0"})
        with pytest.raises(KeyboardInterrupt):
            icsl_jax.train(config, tmp_path, on_progress=commands.stop_after(last))
    monkeypatch.setattr(provenance, "source", lambda: "c")
    with pytest.raises(UserError, match="--reuse"):
        icsl_jax.train(config, tmp_path)


def test_a_finished_run_from_before_an_edit_is_refused_or_marked(icsl, exact_run, monkeypatch):
    command = ["train", "--workdir", exact_run]
    assert "†" not in icsl(*command)[0]
    monkeypatch.setattr(provenance, "source", lambda: "edited")
    out, err = icsl(*command, status=2)
    assert not out and "--reuse" in err
    assert "† These scores come from training by icsl_jax before" in icsl(*command, "--reuse")[0]
    assert "finished †" in icsl("runs", exact_run)[0]


def test_the_sources_hash_follows_the_code_and_not_its_place_or_its_looks(tmp_path):
    def hashed():
        program = "from icsl_jax.storage.provenance import source; print(source(), end='')"
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)

    package = shutil.copytree(commands.ROOT / "icsl_jax", tmp_path / "icsl_jax")
    loss, plots = package / "training/loss.py", package / "study/plots.py"
    reformatted = ast.unparse(ast.parse(loss.read_text())).replace('"""', '"""Reworded. ', 1)
    loss.write_text(f"# A comment.\n{reformatted}\n")
    plots.write_text(f"{plots.read_text()}COLOUR = 'red'\n")
    texts = package / "data/background/unrelated.txt"
    texts.write_bytes(texts.read_bytes().replace(b"\n", b"\r\n"))
    for inert in ("data/demo/README.md", "data/background/unrelated.txt~", "training/.#loss.py"):
        (package / inert).write_text("mine")
    assert hashed() == provenance.source()
    loss.write_text(reformatted.replace("!=", "==", 1))
    seen = {provenance.source(), hashed()}
    for data in (texts, texts.with_name("translations.tsv"), package / "data/benchmarks.toml"):
        data.write_bytes(data.read_bytes() + b"# one more line\n")
        seen.add(hashed())
    assert len(seen) == 5


def test_a_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "_SETTLED_SECONDS", 0)
    (path := tmp_path / "weights").write_bytes(b"first")
    first, status = checksums.files_sha256([path]), path.stat()
    with monkeypatch.context() as unread:
        unread.delattr("hashlib.file_digest")
        assert checksums.files_sha256([path]) == first
    time.sleep(0.05)
    path.write_bytes(b"other")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # As `cp -p` would.
    assert checksums.files_sha256([path]) != first
