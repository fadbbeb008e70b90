"""What a machine with GPUs needs, tested with stand-ins for its driver and launchers."""

import os
import shutil
import subprocess
import sys

import pytest

from icsl_jax.cli import app
from icsl_jax.training import hosts
from tests.commands import ROOT


def slurm(rank, tasks, node=0, **gpus):
    return {
        "SLURM_STEP_NUM_TASKS": "16",
        "SLURM_LOCALID": str(rank),
        "SLURM_NODEID": str(node),
        "SLURM_STEP_TASKS_PER_NODE": tasks,
        **{f"SLURM_GPUS_{name.upper()}": str(value) for name, value in gpus.items()},
    }


@pytest.mark.parametrize(
    ("env", "visible", "own"),
    [
        (slurm(5, "8(x2)", on_node=8), 8, [5]),
        (slurm(5, "8(x2)", on_node=8, per_task=1), 1, [0]),
        (slurm(5, "8(x2)"), 1, [0]),
        (slurm(1, "2(x2)", per_task="h100:4"), 4, [0, 1, 2, 3]),
        (slurm(1, "2(x2)", on_node=8), 4, [0, 1, 2, 3]),
        (slurm(0, "1(x2)", on_node=8), 8, list(range(8))),
        (slurm(1, "4(x10),2", node=10, on_node=8), 8, [4, 5, 6, 7]),
        ({"OMPI_COMM_WORLD_LOCAL_RANK": "1", "OMPI_COMM_WORLD_LOCAL_SIZE": "2"}, 4, [2, 3]),
    ],
)
def test_a_nodes_processes_share_all_its_gpus(env, visible, own):
    assert hosts.own_gpus(env, visible) == own


def test_gpus_that_are_left_over_get_a_warning(caplog):
    assert hosts.own_gpus(slurm(0, "3"), 8) == [0, 1]
    assert "leaves 2 unused" in caplog.text


def test_joining_names_the_gpus_and_keeps_hosts_from_waiting_for_each_others_tuning(monkeypatch):
    calls = []
    monkeypatch.setattr(os, "environ", slurm(0, "1(x16)") | {"XLA_FLAGS": "--mine"})
    monkeypatch.setattr("icsl_jax.system.hardware.nvidia_gpus", lambda: ["0", "1"])
    monkeypatch.setattr("jax.distributed.initialize", lambda *given, **_: calls.append(given[3]))
    hosts.join()
    assert os.environ["XLA_FLAGS"] == "--xla_gpu_shard_autotuning=false --mine"
    os.environ["JAX_LOCAL_DEVICE_IDS"] = "1"
    hosts.join()
    assert calls == [[0, 1], None]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler, to stand in for the driver")
@pytest.mark.parametrize(
    ("status", "env", "found"),
    [(0, {}, "0 1"), (0, {"CUDA_VISIBLE_DEVICES": "3, GPU-ab,99"}, "3 GPU-ab"), (100, {}, "")],
)
def test_gpus_are_counted_by_the_driver(tmp_path, status, env, found):
    source = f"int cuInit(int f) {{ return {status}; }}"
    source += "int cuDeviceGetCount(int *count) { *count = 2; return 0; }"
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, input=source, text=True, check=True)
    program = "from icsl_jax.system.hardware import nvidia_gpus; print(*nvidia_gpus())"
    usual = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    env = usual | env | {"LD_LIBRARY_PATH": f"{tmp_path}:{usual.get('LD_LIBRARY_PATH', '')}"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=env, cwd=ROOT, text=True)
    assert printed.strip() == found


@pytest.mark.parametrize(
    ("is_training", "given", "expected"),
    [(False, {}, "false"), (True, {}, None), (False, {"XLA_PYTHON_CLIENT_PREALLOCATE": "1"}, "1")],
)
def test_only_training_reserves_gpu_memory(monkeypatch, is_training, given, expected):
    monkeypatch.setattr(os, "environ", dict(given))
    app.configure_libraries(is_training)
    assert os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") == expected
