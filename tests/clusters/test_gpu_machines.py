"""What a machine with GPUs needs, tested with stand-ins for its driver and launchers."""

import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax import UserError
from icsl_jax.cli import app
from icsl_jax.training import cluster
from tests import commands

# Each visible GPU's name is its UUID.
DRIVER = """
#include <stdlib.h>
#include <string.h>
int cuInit(int flags) { return getenv("BROKEN") ? 100 : 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { *uuid = getenv("CARDS")[device]; return 0; }
"""
JOINING = """
import os, sys, jax
from icsl_jax.training import cluster
cluster.join(sys.argv[1])
print(jax.config.read("jax_cuda_visible_devices"), os.environ["XLA_FLAGS"])
"""


@pytest.fixture(scope="module")
def with_driver(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler, to stand in for the driver")
    folder = tmp_path_factory.mktemp("driver")
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(build, input=DRIVER, text=True, check=True)
    return {"LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"}


@pytest.mark.parametrize(
    ("seen", "own"),
    [
        ("abcd abcd", "ab cd"),
        ("a b", "a b"),  # --gpus-per-task
        ("ab cd ab cd", "a c b d"),  # --gpu-bind=closest, with tasks dealt to sockets in turn
        ("ab ab cd cd", "a b c d"),
        ("abcd ab cd", "b a c"),  # The first task's cores span both sockets.
        ("abcd abcd efgh", "ab cd ef"),
    ],
)
def test_processes_share_the_gpus_that_they_see(seen, own):
    pairs = zip(seen.split(), cluster.share_gpus(seen.split()), strict=True)
    assert ["".join(gpus[place] for place in places) for gpus, places in pairs] == own.split()


@given(st.lists(st.lists(st.sampled_from("abcdefgh"), unique=True), max_size=5))
def test_no_gpu_goes_to_two_processes(seen):
    try:
        shares = cluster.share_gpus(seen)
    except UserError as error:
        assert "one process for each GPU" in str(error)
        assert any(0 < len(gpus) < sum(map(bool, seen)) for gpus in seen)
        return
    taken = [gpus[place] for gpus, places in zip(seen, shares, strict=True) for place in places]
    assert len(taken) == len(set(taken))
    assert list(map(bool, shares)) == list(map(bool, seen))
    assert len({len(places) for places in shares if places}) <= 1


def test_processes_that_see_the_same_gpus_tell_each_other(with_driver):
    address, usual = commands.free_address(), {"JAX_PLATFORMS": "", "XLA_FLAGS": ""} | with_driver
    envs = [
        commands.under_slurm(rank, 3) | {"CARDS": c} for rank, c in enumerate(("ab", "cd", "ab"))
    ]
    hosts = [commands.start_python(["-c", JOINING, address], env=usual | env) for env in envs]
    printed = list(map(commands.finish, hosts))
    tuning = "--xla_gpu_shard_autotuning=false"
    assert [out.split() for out, _ in printed] == [[place, tuning] for place in "001"]
    assert "leaves 1 unused" in printed[0][1]


@pytest.mark.parametrize(
    ("env", "found"),
    [({}, "0 1"), ({"CUDA_VISIBLE_DEVICES": "3, GPU-ab,99"}, "3 GPU-ab"), ({"BROKEN": "1"}, "")],
)
def test_gpus_are_counted_by_the_driver(with_driver, env, found):
    program = "from icsl_jax.system.hardware import nvidia_gpus; print(*nvidia_gpus())"
    usual = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    command, env = [sys.executable, "-c", program], usual | env | with_driver
    assert subprocess.check_output(command, env=env, cwd=commands.ROOT, text=True).strip() == found


@pytest.mark.parametrize(
    ("is_training", "given", "expected"),
    [(False, {}, "false"), (True, {}, None), (False, {"XLA_PYTHON_CLIENT_PREALLOCATE": "1"}, "1")],
)
def test_only_training_reserves_gpu_memory(monkeypatch, is_training, given, expected):
    monkeypatch.setattr(os, "environ", dict(given))
    app.configure_libraries(is_training)
    assert os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") == expected
