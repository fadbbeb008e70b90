"""`icsl study --slurm`."""

import os
import signal
import subprocess
import time
from types import SimpleNamespace

import pytest

from tests import commands


def slurm_says(command):
    return subprocess.check_output(command.split(), text=True).strip()


@pytest.mark.slow
def test_a_study_waits_for_a_cell_that_is_suspended_and_preempted(
    long_config, long_run, tmp_path, slurm
):
    path, cell = commands.write_study(tmp_path, long_config, [0]), tmp_path / "base/seed-0"
    path.write_text(f'split = "test"\n{path.read_text()}')
    # This filter would hide the job.
    process = commands.start(
        ["study", path, "--workdir", tmp_path, "--slurm"], env={"SQUEUE_PARTITION": "urgent"}
    )
    commands.wait_until(lambda: commands.logged_lines(cell), process)
    job = slurm_says("squeue -ho %i")
    slurm_says(f"scontrol suspend {job}")
    time.sleep(3)
    assert process.poll() is None
    slurm_says(f"scontrol resume {job}")
    slurm_says("srun --partition=urgent --ntasks=2 true")
    logged = len(commands.losses(cell))
    assert logged < 2400
    commands.finish(process)
    (log,) = tmp_path.glob(".jobs/*_0_log.err")
    assert f"Resuming after step {logged} " in log.read_text()
    assert commands.results(cell) == commands.results(long_run)


@pytest.mark.parametrize(
    ("queue", "accounting", "has_result", "has_ended"),
    [
        ({"7_0": "SUSPENDED"}, "SUSPENDED", False, False),
        ({"7_0": "PENDING"}, "PREEMPTED", True, False),
        ({"7_0": "COMPLETING"}, "UNKNOWN", True, False),
        ({"7_0": "OUT_OF_MEMORY"}, "UNKNOWN", False, True),
        ({"7_1": "RUNNING"}, "UNKNOWN", False, True),
        (None, "SUSPENDED", False, False),
        (None, "PREEMPTED", True, False),
        (None, "CANCELLED by 0", False, True),
    ],
)
def test_only_a_job_that_will_not_run_again_has_ended(queue, accounting, has_result, has_ended):
    from icsl_jax.study import slurm

    job = SimpleNamespace(job_id="7_0", state=accounting, done=lambda: has_result)
    assert slurm._has_ended(job, queue) == has_ended


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, None])
def test_slurms_jobs_are_cancelled_unless_they_have_ended(config, tmp_path, stop):
    """Slurm's commands are scripts."""
    scripts = {
        "sbatch": "echo Submitted batch job 77",
        "srun": "",
        "squeue": "echo 77_1 RUNNING" if stop else "echo Invalid job id specified >&2; exit 1",
        "scancel": f'echo "$@" > {tmp_path}/cancelled',
    }
    for name, body in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    path = commands.write_study(tmp_path, config, [0, 1])
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    arguments = ["study", path, "--workdir", tmp_path, "--slurm"]
    process = commands.start(arguments, env=env, start_new_session=True)
    assert process.stderr.readline() == "Submitted 2 cells to Slurm.\n"
    if stop:
        os.killpg(process.pid, stop)
    # This also waits for whatever shares the study's standard error.
    commands.finish(process, {signal.SIGKILL: -9, signal.SIGTERM: 130, None: 2}[stop])
    assert [path.read_text() for path in tmp_path.glob("cancelled")] == ["77\n"] * bool(stop)
