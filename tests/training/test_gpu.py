"""The GPU against the CPU, which the other tests hold to `transformers`."""

import json
import os
import signal
from importlib.util import find_spec

import numpy as np
import pytest

import icsl_jax
from icsl_jax.system.hardware import nvidia_gpus
from tests import commands
from tests.alike import as_evaluated, assert_alike

# `make gpu-check` sets this where there is no GPU, to show that the tests have all they need.
REHEARSING = bool(os.environ.get("ICSL_REHEARSE_GPU"))
USABLE = nvidia_gpus() and any(find_spec(f"jax_cuda{major}_plugin") for major in (12, 13))
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not (USABLE or REHEARSING), reason="needs an NVIDIA GPU and jax[cuda]"),
]
ON_GPU = {"JAX_PLATFORMS": "cuda,cpu", "XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_FLAGS": ""}
if REHEARSING:
    ON_GPU = {}


def start(config, folder):
    return commands.start(commands.train_arguments(config, folder), env=ON_GPU)


def test_float32_training_matches_the_cpu(exact_config, exact_run, tmp_path):
    commands.finish(start(exact_config, tmp_path))
    assert ("cpu" in json.loads((tmp_path / "config.json").read_text())["devices"]) == REHEARSING
    commands.assert_same_training(tmp_path, exact_run)


def test_the_heads_for_few_examples_train_as_on_the_cpu(exact_config, tmp_path):
    config = exact_config | {"model.intent_head": "cosine", "model.slot_head": "bigram"}
    process = start(config, tmp_path / "gpu")
    icsl_jax.train(config, tmp_path / "cpu")
    commands.finish(process)
    commands.assert_same_training(tmp_path / "gpu", tmp_path / "cpu")


def test_scores_match_the_cpu(trained, data):
    out, _ = commands.finish(
        commands.start(["evaluate", trained, data / "test.jsonl", "--json"], env=ON_GPU)
    )
    stored = json.loads((trained / "metrics.json").read_text())
    assert_alike(json.loads(out), as_evaluated(stored), abs=1e-4)


def test_bfloat16_follows_the_loss_curve_of_float32(exact_config, exact_run, tmp_path):
    commands.finish(start(exact_config | {"train.precision": "bfloat16"}, tmp_path))
    np.testing.assert_allclose(commands.losses(tmp_path), commands.losses(exact_run), rtol=0.01)


def test_a_deterministic_run_resumes_to_the_same_bytes(config, tmp_path):
    config = config | {
        "train.deterministic": True,
        "train.precision": "auto",
        "train.epochs": 10,
        "train.checkpoint_every": 17,
    }
    commands.finish(start(config, tmp_path / "unbroken"))
    process = start(config, tmp_path / "killed")
    commands.wait_until(lambda: commands.logged_lines(tmp_path / "killed") > 20, process)
    process.kill()
    commands.finish(process, -signal.SIGKILL)
    commands.finish(start(config, tmp_path / "killed"))
    assert commands.results(tmp_path / "killed") == commands.results(tmp_path / "unbroken")


@pytest.mark.parametrize("name", ["adversarial", "slot_gated"])
def test_a_method_file_trains_as_on_the_cpu(exact_config, tmp_path, name):
    config = exact_config | {"method.path": commands.ROOT / f"experiments/methods/{name}.py"}
    process = start(config, tmp_path / "gpu")
    icsl_jax.train(config, tmp_path / "cpu")
    commands.finish(process)
    commands.assert_same_training(tmp_path / "gpu", tmp_path / "cpu")
