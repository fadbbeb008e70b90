"""Running `icsl`, in this process where that will do and in its own where it matters."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from benchmarks.bundled import python_path

ROOT = Path(__file__).parents[1]


def flags(config):
    return [f"--config.{key}={value}" for key, value in config.items()]


def write_study(folder, config, seeds, variants=""):
    settings = "\n".join(f"{key} = {json.dumps(value)}" for key, value in config.items())
    path = folder / "study.toml"
    path.write_text(f'config = "demo"\nseeds = {seeds}\n[settings]\n{settings}\n{variants}')
    return path


def train_arguments(config, workdir):
    return ["train", config["data.path"], "--workdir", workdir, *flags(config)]


def start(arguments, devices=1, env=None, **options):
    return start_python(["-m", "icsl_jax", *arguments], devices, env, **options)


def start_python(arguments, devices=1, env=None, launcher=(), **options):
    """Without PyTorch and pandas, which users need not have and which are slow to import."""
    path = os.pathsep.join(map(str, [ROOT, ROOT / "tests/without_torch"]))
    usual = {"JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": path, "ALSO_HIDDEN": "pandas"}
    env = os.environ | usual | (env or {})
    env["PYTHONPATH"] = python_path(env["PYTHONPATH"])
    command = [*launcher, sys.executable, *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, env=env, encoding="utf-8", **pipes | options)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def under_slurm(rank, tasks):
    """What `srun` tells a task."""
    return {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_NODELIST": "localhost",
        **dict.fromkeys(("SLURM_NTASKS", "SLURM_STEP_NUM_TASKS"), str(tasks)),
        **dict.fromkeys(("SLURM_PROCID", "SLURM_LOCALID"), str(rank)),
    }


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


@contextmanager
def serving(model, *flags, env=None):
    """The server's process, once it is ready, and a client for it."""
    import httpx

    process = start(["serve", model, "--port=0", *flags], env=env)
    try:
        first = process.stderr.readline()
        assert first.startswith("Listening on"), first + process.stderr.read()
        second = process.stderr.readline()
        assert second == "Ready.\n", second
        with httpx.Client(base_url=first.split()[-1], trust_env=False, timeout=60) as client:
            yield process, client
    finally:
        process.kill()
        process.communicate()


def wait_until(condition, process):
    deadline = time.monotonic() + 600
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.001)


def stop_after(last):
    def watch(progress):
        if progress.step == last:
            raise KeyboardInterrupt

    return watch


def zero_the_middle(path, size=4096):
    content = bytearray(path.read_bytes())
    size = min(size, len(content) // 2)
    start = (len(content) - size) // 2
    assert any(content[start : start + size]), f"The middle of {path} is zero already."
    content[start : start + size] = bytes(size)
    path.write_bytes(content)


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def logged_lines(run):
    log = run / "log.jsonl"
    return log.read_bytes().count(b"\n") if log.exists() else 0


def losses(run):
    return [line["loss"] for line in read_json_lines(run / "log.jsonl") if "loss" in line]


def results(run):
    """The bytes of all that a run writes, bar timings."""
    paths = [run / "log.jsonl", *sorted(run.glob("predictions/*")), run / "model/model.safetensors"]
    return {path.name: path.read_bytes() for path in paths}


def assert_same_training(run, reference):
    np.testing.assert_allclose(losses(run), losses(reference), rtol=1e-4)
    weights, expected = (load_file(each / "model/model.safetensors") for each in (run, reference))
    for name, array in expected.items():
        np.testing.assert_allclose(weights[name], array, atol=1e-4, err_msg=name)
