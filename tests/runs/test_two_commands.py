"""Another command changes a folder between this one's first look at it and its lock."""

import json
import shutil
from contextlib import contextmanager

import pytest

import icsl_jax
from icsl_jax import UserError
from icsl_jax.storage import model_folder, provenance
from icsl_jax.storage.run_folder import RunFolder
from icsl_jax.training import hosts
from icsl_jax.training import run as run_module
from tests import commands, tiny


@pytest.fixture
def meanwhile(monkeypatch):
    """Has `other` run once, at the last moment before the folder is locked."""
    real = RunFolder.locked

    def arrange(folder, other):
        waiting = [other]

        @contextmanager
        def locked(self):
            if waiting and self.path == folder:
                waiting.pop()()
            with real(self):
                yield

        monkeypatch.setattr(RunFolder, "locked", locked)
        return waiting

    return arrange


@pytest.fixture
def run(exact_run, tmp_path):
    return shutil.copytree(exact_run, tmp_path / "run")


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def begin(config, folder):
    with pytest.raises(KeyboardInterrupt):
        keys = config | {"train.checkpoint_every": 5}
        icsl_jax.train(keys, folder, on_progress=commands.stop_after(8))


def test_a_run_that_finishes_during_the_set_up_is_found_finished(
    exact_config, exact_run, tmp_path, meanwhile, caplog
):
    caplog.set_level("INFO", "icsl_jax")
    meanwhile(tmp_path, lambda: shutil.copytree(exact_run, tmp_path, dirs_exist_ok=True))
    metrics = icsl_jax.train(exact_config, tmp_path, on_progress=pytest.fail)
    assert metrics == json.loads((exact_run / "metrics.json").read_text())
    assert files(tmp_path) == files(exact_run)
    assert "already finished" in caplog.text


def test_the_other_hosts_hear_from_the_lead_that_it_has_finished(
    exact_config, tmp_path, monkeypatch
):
    heard = iter([False, True, False])  # Unfinished, then finished, and with its model whole.
    monkeypatch.setattr(hosts, "is_lead", lambda: False)
    monkeypatch.setattr(hosts, "from_lead", lambda own: next(heard) if own is False else own)
    assert icsl_jax.train(exact_config, tmp_path, on_progress=pytest.fail) == {}
    assert not list(heard) and not files(tmp_path)


def test_a_run_that_other_code_has_begun_meanwhile_is_refused(
    exact_config, tmp_path, meanwhile, monkeypatch
):
    def begin_with_other_code():
        with monkeypatch.context() as patch:
            patch.setattr(provenance, "source", lambda: "edited")
            begin(exact_config, tmp_path)

    meanwhile(tmp_path, begin_with_other_code)
    with pytest.raises(UserError, match="has been edited"):
        icsl_jax.train(exact_config, tmp_path)


@pytest.mark.parametrize("change", ["deleted", "under other rules"])
def test_a_run_that_is_not_the_one_which_was_read_is_not_resumed(
    exact_config, tmp_path, meanwhile, change
):
    def replace():
        stored = json.loads((tmp_path / "config.json").read_text())
        shutil.rmtree(tmp_path)
        if change != "deleted":
            tmp_path.mkdir()
            (tmp_path / "config.json").write_text(json.dumps(stored | {"format_version": 3}))

    begin(exact_config, tmp_path)
    meanwhile(tmp_path, replace)
    with pytest.raises(UserError, match="replaced or deleted after this command began"):
        icsl_jax.train(workdir=tmp_path)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_set_is_not_scored_into_a_run_that_has_taken_the_folder(
    exact_config, run, meanwhile, seed
):
    def replace():
        shutil.rmtree(run)
        begin(exact_config | {"seed": seed}, run)
        before.update(files(run))

    before = {}
    meanwhile(run, replace)
    with pytest.raises(UserError, match="a different run" if seed else "replaced or deleted"):
        icsl_jax.train(exact_config, run, data={"tests": {"de": tiny.utterances(7)}})
    assert files(run) == before


def test_a_model_that_is_back_is_not_rebuilt(exact_config, exact_run, run, meanwhile, monkeypatch):
    shutil.rmtree(run / "model")
    (run / "checkpoints").mkdir()
    (run / "checkpoints/best.safetensors").touch()
    monkeypatch.setattr(run_module, "save_model", pytest.fail)
    meanwhile(run, lambda: shutil.copytree(exact_run / "model", run / "model"))
    icsl_jax.train(exact_config, run)
    assert model_folder.is_whole(run / "model")


def test_folds_leave_alone_a_single_run_that_has_come_into_their_folder(
    icsl, exact_config, exact_run, tmp_path, meanwhile
):
    meanwhile(tmp_path, lambda: shutil.copytree(exact_run, tmp_path, dirs_exist_ok=True))
    arguments = commands.train_arguments(exact_config | {"train.max_steps": 1}, tmp_path)
    assert "holds a single run" in icsl(*arguments, "--folds=2", status=2)[1]
    assert files(tmp_path).items() > files(exact_run).items()


@pytest.mark.parametrize("then", ["nothing", "another begins"])
def test_a_run_that_has_taken_anothers_place_is_not_cleared_for_itself(
    exact_config, exact_run, run, tmp_path, meanwhile, then
):
    old, new = RunFolder(run), RunFolder(shutil.copytree(exact_run, tmp_path / "new"))

    def other_command():
        old.take_over(new)
        if then != "nothing":
            begin(exact_config, new.path)

    meanwhile(run, other_command)
    old.take_over(new)
    assert files(run) == files(exact_run)
    assert new.has_results() == (then != "nothing")
