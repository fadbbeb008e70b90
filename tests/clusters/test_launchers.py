"""Processes finding each other under srun and mpirun."""

import json
import shutil
import subprocess

import pytest

import icsl_jax
from icsl_jax import UserError
from icsl_jax.training.cluster import open_mpi_address
from tests import commands

TWO_NODES = {
    "PMIX_NAMESPACE": "prterun-gpu-a-07-6158@1",
    "OMPI_COMM_WORLD_SIZE": "4",
    "OMPI_COMM_WORLD_LOCAL_SIZE": "2",
}
LAUNCHERS = {
    "slurm": lambda rank: commands.under_slurm(rank, 2),
    "open mpi 4": lambda rank: {
        "OMPI_MCA_orte_hnp_uri": "1.0;tcp://127.0.0.1:1",
        "OMPI_COMM_WORLD_SIZE": "2",
        "OMPI_COMM_WORLD_RANK": rank,
        "OMPI_COMM_WORLD_LOCAL_RANK": rank,
    },
}


def assert_trained_together(run, reference):
    assert json.loads((run / "metrics.json").read_text())["train"]["devices"] == 2
    commands.assert_same_training(run, reference)


@pytest.mark.parametrize("launcher", ["slurm", pytest.param("open mpi 4", marks=pytest.mark.slow)])
def test_hosts_find_each_other_from_a_launchers_environment(
    shallow_config, shallow_run, tmp_path, launcher
):
    arguments = commands.train_arguments(shallow_config, tmp_path)
    arguments += ["--coordinator", commands.free_address()]
    for host in [commands.start(arguments, env=LAUNCHERS[launcher](rank)) for rank in "01"]:
        commands.finish(host)
    assert_trained_together(tmp_path, shallow_run)


@pytest.mark.slow
def test_a_real_open_mpi_5_needs_no_flags(shallow_config, shallow_run, tmp_path):
    if "(Open MPI) 5." not in subprocess.getoutput("mpirun --version"):
        pytest.skip("needs Open MPI 5's mpirun on the PATH")
    mpirun = [shutil.which("mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    arguments = commands.train_arguments(shallow_config, tmp_path)
    commands.finish(commands.start(arguments, launcher=mpirun))
    assert_trained_together(tmp_path, shallow_run)


def test_under_open_mpi_5_every_node_finds_the_host_of_mpirun():
    first = TWO_NODES | {"OMPI_COMM_WORLD_RANK": "0", "PMIX_HOSTNAME": "gpu-a-07.cluster"}
    other = TWO_NODES | {"OMPI_COMM_WORLD_RANK": "3", "PMIX_HOSTNAME": "gpu-a-08.cluster"}
    assert open_mpi_address(first) == open_mpi_address(other) == "gpu-a-07:63503"
    with pytest.raises(UserError, match=r"first process is on gpu-a-08.*--coordinator"):
        open_mpi_address(other | {"OMPI_COMM_WORLD_RANK": "0"})
    with pytest.raises(UserError, match="--coordinator"):
        open_mpi_address(first | {"PMIX_NAMESPACE": "slurm.pmix.7.0"})


@pytest.mark.slow
def test_a_real_srun_that_is_cancelled_leaves_a_checkpoint(long_config, tmp_path, slurm):
    arguments = commands.train_arguments(long_config, tmp_path)
    arguments += ["--coordinator", commands.free_address()]
    process = commands.start(arguments, launcher=["srun", "--ntasks=2", "--kill-on-bad-exit"])
    commands.wait_until(lambda: commands.logged_lines(tmp_path), process)
    subprocess.run(["scancel", "--partition=usual"], check=True)
    process.communicate(timeout=60)
    logged, steps = len(commands.losses(tmp_path)), []
    icsl_jax.train(workdir=tmp_path, on_progress=lambda progress: steps.append(progress.step))
    assert steps[0] == logged + 1
