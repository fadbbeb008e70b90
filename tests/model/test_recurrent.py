import json

import jax
import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import icsl_jax
from icsl_jax.model.recurrent import Blstm
from tests import commands, tiny


def test_the_packed_blstm_agrees_with_pytorch_on_each_sequence():
    rng, units = np.random.default_rng(0), 3
    segments = np.array([[1, 1, 1, 2, 3, 3], [1, 1, 1, 1, 0, 0]])
    x, inputs, bias, kernel = (
        rng.normal(size=shape).astype(np.float32)
        for shape in ((12, 4), (4, 24), (24,), (units, 24))
    )
    params = {"kernel": kernel, "inputs": {"kernel": inputs, "bias": bias}}
    ours = jax.jit(Blstm(units).apply)({"params": params}, x, segments).reshape(2, 6, -1)

    oracle, state = torch.nn.LSTM(4, units, bidirectional=True), {}
    for direction, suffix in enumerate(("", "_reverse")):
        for name, array in (("weight_ih", inputs), ("weight_hh", kernel), ("bias_ih", bias)):
            write, forget, read, content = np.split(np.split(array.T, 2)[direction], 4)
            state[f"{name}_l0{suffix}"] = torch.tensor(
                np.concatenate([write, forget, content, read])
            )
        state[f"bias_hh_l0{suffix}"] = torch.tensor([0.0, 1, 0, 0]).repeat_interleave(units)
    oracle.load_state_dict(state)
    for row, segment in ((0, 1), (0, 2), (0, 3), (1, 1)):
        own = segments[row] == segment
        expected, _ = oracle(torch.tensor(x.reshape(2, 6, -1)[row, own]))
        np.testing.assert_allclose(np.asarray(ours)[row, own], expected.detach(), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "head"), [("intent_gating", "softmax"), ("frozen_blstm", "crf")]
)
def test_a_baseline_learns_and_predicts_but_is_not_exported(icsl, config, tmp_path, system, head):
    changes = {"model.system": system, "model.slot_head": head}
    changes |= {"train.epochs": 5, "train.learning_rate": 5e-3}
    # An LSTM's loops take several times as long without LLVM's optimisations.
    arguments = commands.train_arguments(config | changes, tmp_path / "run")
    optimised = {"XLA_FLAGS": "--xla_backend_optimization_level=1"}
    commands.finish(commands.start(arguments, env=optimised))
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["test"]["slot_f1"] > 0.7
    assert metrics["test"]["intent_accuracy"] > 0.9

    model = icsl_jax.load(tmp_path / "run")
    texts = ["fly to Unseenville", "hello", "Oslo's weather"]
    together = [log_probs for _, log_probs in model.forward(map(icsl_jax.Utterance, texts))]
    for text, packed in zip(texts, together, strict=True):
        ((_, alone),) = model.forward([icsl_jax.Utterance(text)])
        np.testing.assert_allclose(packed.intents, alone.intents, atol=1e-4)
        np.testing.assert_allclose(packed.tags, alone.tags, atol=1e-4)

    if system == "frozen_blstm":
        saved = load_file(tmp_path / "run/model/model.safetensors")
        pretrained = tiny.encoder_tensors()["encoder.layer.1.output.dense.weight"]
        np.testing.assert_array_equal(saved["encoder.layer_1.contract.kernel"], pretrained.T)
        assert saved["recurrent.layer_0_bias"] != 0
    assert system in icsl("export", tmp_path / "run", tmp_path / "out", status=2)[1]
