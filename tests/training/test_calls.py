"""Several steps to a call, stacked state and background work change nothing in a run."""

import json
import shutil
import threading

import jax
import numpy as np
import pytest

import icsl_jax
from icsl_jax.data.plan import make_plan
from icsl_jax.storage.checkpoints import Checkpoints
from icsl_jax.training import blocks, parallel
from icsl_jax.training.param_layout import Stacks, unallocated_zeros
from tests import commands, tiny
from tests.commands import stop_after


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Gives the state that each run's step was compiled for."""
    states, real = [], parallel.compile_steps

    def compile_steps(recipe, state, *rest):
        states.append(jax.tree.map(np.shape, state, is_leaf=lambda leaf: hasattr(leaf, "shape")))
        return real(recipe, state, *rest)

    monkeypatch.setattr(parallel, "on_accelerator", lambda: True)
    monkeypatch.setattr(parallel, "compile_steps", compile_steps)
    return states


def test_how_steps_fall_into_calls_changes_no_byte(exact_config, exact_run, tmp_path):
    icsl_jax.train(exact_config | {"train.checkpoint_every": 5}, tmp_path)
    assert commands.results(tmp_path) == commands.results(exact_run)


def test_one_step_to_a_call_with_nothing_in_the_background_is_the_same_run(
    exact_config, exact_run, tmp_path, monkeypatch
):
    monkeypatch.setattr("icsl_jax.training.blocks.MOST_STEPS", 1)
    config = exact_config | {"train.checkpoint_every": 13, "train.keep": "best"}
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, tmp_path, on_progress=stop_after(15))
    assert icsl_jax.train(config, tmp_path)["train"]["best_epoch"] == 2
    commands.assert_same_training(tmp_path, exact_run)


def test_checkpoints_pass_between_stacked_state_and_plain(
    exact_config, exact_run, tmp_path, as_on_a_gpu, monkeypatch
):
    config = exact_config | {"train.checkpoint_every": 5}
    for is_stacked, last in ((True, 7), (False, 12), (True, 22)):
        monkeypatch.setattr(parallel, "on_accelerator", lambda is_stacked=is_stacked: is_stacked)
        with pytest.raises(KeyboardInterrupt):
            icsl_jax.train(config, tmp_path, on_progress=stop_after(last))
    icsl_jax.train(config, tmp_path)
    commands.assert_same_training(tmp_path, exact_run)
    stacked, plain = (state.params for state in as_on_a_gpu[:2])
    kernel = "encoder.layer_0.qkv.kernel"
    assert stacked[kernel] == (tiny.SIZES["num_hidden_layers"], *plain[kernel])
    assert "encoder.layer_1.qkv.kernel" in plain.keys() - stacked.keys()


# Its groups cut across the stacks, and its state has other shapes than the parameters.
OWN_OPTIMIZER = """
import optax

def make_optimizer(schedule, spec, config):
    groups = {
        True: optax.adafactor(schedule, min_dim_size_to_factor=2, eps=1e-6),
        False: optax.lamb(schedule, eps=1e-3),
    }
    return optax.partition(groups, lambda params: {name: "layer_0" in name for name in params})
"""


def test_a_methods_optimiser_is_the_same_in_stacks(
    exact_config, tmp_path, as_on_a_gpu, monkeypatch
):
    (tmp_path / "own.py").write_text(OWN_OPTIMIZER)
    config = exact_config | {"method.path": tmp_path / "own.py", "train.checkpoint_every": 5}
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, tmp_path / "mixed", on_progress=stop_after(17))
    monkeypatch.setattr(parallel, "on_accelerator", lambda: False)
    for name in ("mixed", "plain"):
        icsl_jax.train(config, tmp_path / name)
    commands.assert_same_training(tmp_path / "mixed", tmp_path / "plain")
    stacked, plain = as_on_a_gpu[:2]
    assert len(stacked.params) < len(plain.params)
    assert len(stacked.optimizer) < len(plain.params)


HARDEST = """
def batches(train, model, epoch, rng, config):
    return (-model.losses(train)).argsort()[:40].reshape(5, 8)
"""


@pytest.mark.parametrize("name", ["mean_teacher", "hardest"])
def test_a_parts_state_and_chosen_batches_resume_in_stacks(
    exact_config, tmp_path, as_on_a_gpu, monkeypatch, name
):
    path = commands.ROOT / f"experiments/methods/{name}.py"
    if name == "hardest":
        (path := tmp_path / "hardest.py").write_text(HARDEST)
    config = exact_config | {"method.path": path, "train.checkpoint_every": 4}
    # From the middle of an epoch, from its end, and from the middle of the next.
    for last in (9, 13, 18):
        with pytest.raises(KeyboardInterrupt):
            icsl_jax.train(config, tmp_path / "resumed", on_progress=stop_after(last))
    for run in ("resumed", "whole"):
        icsl_jax.train(config, tmp_path / run)
    assert commands.results(tmp_path / "resumed") == commands.results(tmp_path / "whole")

    monkeypatch.setattr(parallel, "on_accelerator", lambda: False)
    icsl_jax.train(config, tmp_path / "plain")
    commands.assert_same_training(tmp_path / "resumed", tmp_path / "plain")
    assert len(as_on_a_gpu[0].params) < len(as_on_a_gpu[-1].params)


@pytest.mark.parametrize(
    ("epoch", "long", "steps"), [(140, 0, 35), (409, 0, 41), (13, 0, 13), (400, 8, 2)]
)
def test_a_calls_length_leaves_few_turns_idle(epoch, long, steps):
    plan = make_plan(np.array([500] * long + [10] * (32 * epoch - long)), 32, "pack", 1)
    assert blocks.steps_per_call({"tiny": np.zeros(1)}, plan, epoch) == steps


def test_moments_take_no_memory_until_they_are_on_the_device():
    moments = {name: unallocated_zeros((300, 300), np.float32) for name in "ab"}
    stacked = Stacks((("a", "b"),)).stack(moments)
    assert stacked["a"].base.nbytes == 4
    placed = parallel.replicate(stacked | {"ones": np.broadcast_to(1, (300, 300))})
    np.testing.assert_array_equal(placed["a"], np.zeros((2, 300, 300), np.float32), strict=True)
    assert placed["ones"].all()


def test_frozen_layers_stay_out_of_the_stacks(config, tmp_path, as_on_a_gpu):
    icsl_jax.train(config | {"train.frozen_layers": 1, "train.max_steps": 3}, tmp_path)
    params, hidden = as_on_a_gpu[0].params, tiny.SIZES["hidden_size"]
    assert params["encoder.layer_0.output_norm.scale"] == (hidden,)
    assert params["pooler.bias"] == (7, hidden)  # It heads the other layer's six vectors.


def test_steps_go_on_while_a_checkpoint_is_written(exact_config, exact_run, tmp_path, monkeypatch):
    """The write waits for the next call, and so would wait in vain if the steps waited for it."""
    next_call, seen = threading.Event(), []
    save, shard = Checkpoints.save, parallel.shard

    def save_late(self, step, *rest):
        assert step != 5 or next_call.wait(60)
        save(self, step, *rest)

    def note_call(*arguments):
        seen.append(1)
        if len(seen) == 2:
            next_call.set()
        return shard(*arguments)

    monkeypatch.setattr(Checkpoints, "save", save_late)
    monkeypatch.setattr(parallel, "shard", note_call)
    config = exact_config | {"train.checkpoint_every": 5}
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, tmp_path, on_progress=stop_after(6))
    # It holds the state of step 5, not what later steps made of that memory.
    icsl_jax.train(config, tmp_path)
    assert commands.results(tmp_path) == commands.results(exact_run)


def test_a_very_long_line_trains_in_a_second_shape(exact_config, data, tmp_path):
    folder = shutil.copytree(data, tmp_path / "data")
    with (folder / "train.jsonl").open("a") as stream:
        print(json.dumps({"text": "fly " * 150, "intent": "flight", "slots": []}), file=stream)
    config = exact_config | {"data.path": str(folder)}
    for batching in ("pack", "pad"):
        icsl_jax.train(config | {"train.batching": batching}, tmp_path / batching)
    commands.assert_same_training(tmp_path / "pack", tmp_path / "pad")
    lines = commands.read_json_lines(tmp_path / "pack/log.jsonl")
    assert len({line["padded"] for line in lines if "step" in line}) == 2


def test_the_end_of_the_first_epoch_compiles_nothing(config, tmp_path, as_on_a_gpu, caplog):
    compiled = {}

    def count(progress):
        compiled.setdefault(progress.epoch, caplog.text.count("Finished XLA compilation"))

    jax.clear_caches()
    with jax.log_compiles():
        icsl_jax.train(config | {"train.epochs": 2}, tmp_path, on_progress=count)
    assert 0 < compiled[1] == compiled[2]
