import resource
import signal

import pytest

import icsl_jax
from icsl_jax import UserError
from icsl_jax.training import callbacks
from tests import commands
from tests.commands import stop_after


@pytest.fixture(scope="module")
def config(config):
    return config | {"train.epochs": 6, "train.checkpoint_every": 17}


@pytest.fixture(scope="module")
def unbroken(config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    icsl_jax.train(config, folder)
    return commands.results(folder)


def test_a_run_killed_again_and_again_ends_in_the_same_bytes(config, unbroken, tmp_path):
    moments = [
        lambda: commands.logged_lines(tmp_path) > 20,  # In the middle of an epoch.
        lambda: list(tmp_path.glob("checkpoints/51*tmp*")),  # While a checkpoint is written.
        lambda: (tmp_path / "model").exists(),  # While test is scored.
    ]
    for moment in moments:
        process = commands.start(commands.train_arguments(config, tmp_path))
        commands.wait_until(moment, process)
        process.kill()
        commands.finish(process, -signal.SIGKILL)
    icsl_jax.train(config, tmp_path)
    assert commands.results(tmp_path) == unbroken
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.parametrize(("cheap_seconds", "repeated"), [(0, []), (1e9, [69, 70, 71, 72])])
def test_a_kill_while_a_run_finishes_repeats_only_cheap_steps(
    config, unbroken, tmp_path, monkeypatch, cheap_seconds, repeated
):
    monkeypatch.setattr(callbacks, "CHEAPLY_REPEATED_SECONDS", cheap_seconds)
    with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
        killed.setattr("icsl_jax.training.run.save_model", lambda *_: 1 / 0)
        icsl_jax.train(config, tmp_path)
    steps = []
    icsl_jax.train(config, tmp_path, on_progress=lambda progress: steps.append(progress.step))
    assert steps == repeated
    assert commands.results(tmp_path) == unbroken


def test_a_runs_checkpoints_go_as_it_finishes_but_the_users_files_stay(config, tmp_path):
    def add_folders(progress):
        for name in ("7", "7-copy"):
            (tmp_path / "checkpoints" / name).mkdir(parents=True, exist_ok=True)

    keys = {"train.epochs": 1, "train.checkpoint_every": 0}
    icsl_jax.train(config | keys, tmp_path, on_progress=add_folders)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["7-copy"]


def test_a_stop_before_any_checkpoint_and_a_torn_log_line_do_no_harm(config, unbroken, tmp_path):
    for last in (14, 19):
        with pytest.raises(KeyboardInterrupt):
            icsl_jax.train(config, tmp_path, on_progress=stop_after(last))
    log = tmp_path / "log.jsonl"
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:18]) + b'{"step": 1')
    steps = []
    icsl_jax.train(config, tmp_path, on_progress=lambda progress: steps.append(progress.step))
    assert steps == list(range(18, 73))
    assert commands.results(tmp_path) == unbroken


def test_the_last_good_checkpoint_survives_a_full_disk(config, unbroken, tmp_path):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(progress):
        if progress.step == 34:
            resource.setrlimit(
                resource.RLIMIT_FSIZE, (1000 + (tmp_path / "log.jsonl").stat().st_size, usual[1])
            )

    try:
        with pytest.raises(UserError, match=r"step 34 could not be written(?s:.*)disk space"):
            icsl_jax.train(config, tmp_path, on_progress=fill_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (tmp_path / "checkpoints/17").is_dir()
    icsl_jax.train(config, tmp_path)
    assert commands.results(tmp_path) == unbroken
