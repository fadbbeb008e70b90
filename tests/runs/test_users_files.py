"""A run folder may hold a user's files, and none of them is lost."""

import json
import shutil
from dataclasses import replace

import pytest

import icsl_jax
from icsl_jax import UserError
from icsl_jax.config.settings import make_settings
from icsl_jax.storage.manifest import Manifest
from icsl_jax.storage.run_folder import RunFolder
from tests import commands

EVENTS = "tensorboard/events.out.tfevents.1700000000.theirs"


@pytest.fixture(scope="module")
def original(config, tmp_path_factory):
    """A run that began without TensorBoard, and was stopped again with it."""
    folder = tmp_path_factory.mktemp("stopped")
    for step, board in ((6, False), (8, True)):
        with pytest.raises(KeyboardInterrupt):
            keys = config | {"train.tensorboard": board, "train.checkpoint_every": 5}
            icsl_jax.train(keys, folder, on_progress=commands.stop_after(step))
    return folder


@pytest.fixture
def stopped(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def put(path, text='{"mine": 1}'):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("tensorboard", EVENTS),
        ("tensorboard", "tensorboard"),
        ("profile", "profile/notes.txt"),
        ("profile", "profile"),
    ],
)
def test_a_users_folder_is_refused_only_if_the_run_would_write_in_it(config, tmp_path, key, name):
    mine = put(tmp_path / name)
    with pytest.raises(UserError, match=f"{tmp_path / key} would be written into"):
        icsl_jax.train(config | {f"train.{key}": True}, tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]
    RunFolder(tmp_path).check_can_write(make_settings(config).train, with_method=False)


def test_tensorboard_cannot_be_turned_on_over_a_users_folder_on_resuming(config, stopped):
    shutil.rmtree(stopped / "tensorboard")
    mine = put(stopped / EVENTS)
    with pytest.raises(UserError, match="tensorboard would be written into"):
        icsl_jax.train(config | {"train.tensorboard": True}, stopped)
    assert mine.exists()


@pytest.mark.parametrize("suffix", [".icsl", ""], ids=["marked", "format 1"])
def test_resuming_replaces_only_the_runs_own_events(config, stopped, suffix):
    (written,) = stopped.glob("tensorboard/*")
    old = written.rename(written.with_name(f"events.out.tfevents.1.host{suffix}"))
    mine = put(stopped / EVENTS, "train/loss")
    with pytest.raises(KeyboardInterrupt):
        keys = config | {"train.tensorboard": True}
        icsl_jax.train(keys, stopped, on_progress=commands.stop_after(6))
    assert (old.exists(), mine.exists()) == (False, True)
    assert len(list(stopped.glob("tensorboard/*"))) == 2


def test_a_cleared_run_leaves_its_folder_free_for_the_next(config, stopped):
    run, train = RunFolder(stopped), make_settings(config).train
    train = replace(train, tensorboard=True, profile=True)
    trace = put(stopped / "profile/plugins/profile/today/host.xplane.pb")
    mine = put(stopped / EVENTS)
    with pytest.raises(UserError, match="tensorboard would be written into"):
        run.check_can_clear(train)
    mine.unlink()
    run.check_can_clear(train)
    run.clear()
    run.check_can_write(train, with_method=False)
    assert [path for path in stopped.rglob("[!.]*") if path.is_file()] == [trace]


@pytest.mark.parametrize("name", ["model/notes.txt", "report.html", "metrics.json"])
def test_resuming_is_refused_if_it_would_replace_a_users_file(config, stopped, name):
    mine = put(stopped / name)
    with pytest.raises(UserError, match=f"{mine} would be overwritten"):
        icsl_jax.train(config, stopped)


@pytest.mark.parametrize("content", ['{"format_version": 1}', "7"])
def test_a_users_config_is_not_taken_for_a_runs(config, tmp_path, content):
    put(tmp_path / "config.json", content)
    with pytest.raises(UserError, match=r"config\.json would be overwritten"):
        icsl_jax.train(config, tmp_path)


@pytest.mark.parametrize("name", ["report.html", "model/README.md", "model/icsl.json"])
def test_an_edit_is_neither_overwritten_nor_deleted(exact_config, exact_run, tmp_path, name):
    run = RunFolder(shutil.copytree(exact_run, tmp_path / "run"))
    edited = put(run.path / name, (run.path / name).read_text("utf-8") + "\n")
    before = edited.read_bytes()
    with pytest.raises(UserError, match=f"{edited} would be deleted, with your edits"):
        run.check_can_clear(make_settings(exact_config).train)
    run.metrics.unlink()
    with pytest.raises(UserError, match=f"{edited} would be overwritten, with your edits"):
        icsl_jax.train(exact_config, run.path)
    assert edited.read_bytes() == before


def test_a_write_that_is_cut_off_leaves_the_old_file_ours(tmp_path):
    manifest, path = Manifest(tmp_path), tmp_path / "table.md"
    manifest.write({path: b"old"}, "")
    manifest.record({path: b"new"})
    manifest.write({path: b"newer"}, "")
    assert path.read_bytes() == b"newer"
    path.write_bytes(b"new")
    with pytest.raises(UserError, match="with your edits"):
        manifest.write({path: b"newest"}, "")


def test_folds_replace_only_their_own_metrics(icsl, config, tmp_path):
    arguments = [*commands.train_arguments(config, tmp_path), "--folds", 2]
    mine = put(tmp_path / "metrics.json", '{"test": {"f1": 1}, "folds": []}')
    assert f"{mine} would be overwritten" in icsl(*arguments, status=2)[1]
    assert json.loads(mine.read_text())["test"] == {"f1": 1}
    mine.unlink()
    printed = icsl(*arguments)[0]
    assert len(json.loads(mine.read_text())["folds"]) == 2
    second = commands.results(tmp_path / "fold-2")
    shutil.rmtree(tmp_path / "fold-2")
    assert icsl("train", "--workdir", tmp_path)[0] == icsl(*arguments)[0] == printed
    assert commands.results(tmp_path / "fold-2") == second
