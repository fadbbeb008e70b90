"""SIGTERM, as a scheduler sends it."""

import json
import re
import signal

import pytest

import icsl_jax
from tests import commands

TERMINATING = """
import json, os, sys, icsl_jax
from icsl_jax.training import blocks
blocks.MOST_STEPS = 1
icsl_jax.train(
    json.loads(sys.argv[1]),
    sys.argv[2],
    on_progress=lambda progress: progress.step == 3 and os.kill(os.getpid(), 15),
)
"""


def checkpointed_step(run):
    """It is the last that the run logged, so no step was lost."""
    (step,) = (int(path.name) for path in run.glob("checkpoints/[0-9]*"))
    assert step == len(commands.losses(run)) > 0
    return step


def test_a_run_writes_a_checkpoint_and_resumes_to_the_same_bytes(long_config, long_run, tmp_path):
    process = commands.start(commands.train_arguments(long_config, tmp_path))
    commands.wait_until(lambda: commands.logged_lines(tmp_path), process)
    process.terminate()
    _, err = commands.finish(process, -signal.SIGTERM)
    assert f"resumes after step {checkpointed_step(tmp_path)}." in err
    icsl_jax.train(workdir=tmp_path)
    assert commands.results(tmp_path) == commands.results(long_run)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_slow_steps_from_python_stop_in_the_middle_of_an_epoch(
    shallow_config, shallow_run, tmp_path
):
    arguments = ["-c", TERMINATING, json.dumps(shallow_config), tmp_path]
    commands.finish(commands.start_python(arguments), -signal.SIGTERM)
    assert checkpointed_step(tmp_path) == 4
    icsl_jax.train(workdir=tmp_path)
    commands.assert_same_training(tmp_path, shallow_run)


def test_a_program_keeps_its_own_handler(shallow_config, tmp_path):
    heard = []
    usual = signal.signal(signal.SIGTERM, lambda *_: heard.append(1))
    try:
        icsl_jax.train(
            shallow_config, tmp_path, on_progress=lambda _: signal.raise_signal(signal.SIGTERM)
        )
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert len(heard) == 24


def test_a_study_lets_its_cells_write_theirs(long_config, tmp_path):
    path, cell = commands.write_study(tmp_path, long_config, [0]), tmp_path / "base/seed-0"
    process = commands.start(["study", path, "--workdir", tmp_path])
    commands.wait_until(lambda: commands.logged_lines(cell), process)
    process.terminate()
    commands.finish(process, 130)
    assert checkpointed_step(cell) < 2400


@pytest.mark.slow
def test_a_signal_to_any_host_stops_all_after_a_checkpoint(long_config, tmp_path, start_hosts):
    hosts = start_hosts(*[commands.train_arguments(long_config, tmp_path)] * 2)
    commands.wait_until(lambda: commands.logged_lines(tmp_path), hosts[0])
    hosts[1].terminate()
    errors = [commands.finish(host, -signal.SIGTERM)[1] for host in hosts]
    assert re.findall(r"after step (\d+)", "".join(errors)) == [str(checkpointed_step(tmp_path))]
