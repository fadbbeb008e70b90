"""A run that is resumed by code which makes other examples of the same data."""

from itertools import product

import numpy as np
import pytest
from safetensors.numpy import load_file

import icsl_jax
from icsl_jax import UserError
from icsl_jax.data.record import Utterance
from icsl_jax.model.spec import WORD_EMBEDDINGS
from icsl_jax.storage import migrations
from icsl_jax.storage.checkpoints import (
    IDS,
    BestEpoch,
    BestWeights,
    Checkpoints,
    Embeddings,
    latest_step,
)
from tests import commands
from tests.starts import change_examples

TABLE = np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32)
THEN, NOW = (Embeddings(np.array(ids), TABLE) for ids in ([2, 5], [0, 2, 3, 5]))
MORE = [Utterance(f"{a} {b}", "flight") for a, b in product("qxz", "0123456789")]


def state(ids, shift):
    rows = TABLE[ids]
    return {"params": {WORD_EMBEDDINGS: rows + shift}, "mu": {WORD_EMBEDDINGS: rows * shift}}


def test_rows_and_moments_keep_their_tokens_and_new_ones_start_afresh(tmp_path):
    Checkpoints(tmp_path, THEN).save(3, state(THEN.ids, 10), {})
    BestWeights(tmp_path, THEN).save(state(THEN.ids, 10)["params"], BestEpoch(1, 0.5))
    expected = state(NOW.ids, np.float32([[0], [10], [0], [10]]))
    np.testing.assert_equal(Checkpoints(tmp_path, NOW).restore(3, state(NOW.ids, 0))[0], expected)
    np.testing.assert_equal(BestWeights(tmp_path, NOW).load(1)[0], expected["params"])


def test_a_checkpoints_tokens_cannot_be_left_out(tmp_path):
    Checkpoints(tmp_path, NOW).save(3, state(NOW.ids, 10), {})
    with pytest.raises(UserError, match="is from other code"):
        Checkpoints(tmp_path, THEN).restore(3, state(THEN.ids, 0))


@pytest.mark.parametrize(
    ("step", "change", "length"),
    [(17, lambda u: u[:9], 12), (17, lambda u: u + MORE, 12), (5, lambda u: u[:9], 6)],
    ids=["fewer", "more", "fewer in the first epoch"],
)
def test_a_run_keeps_its_epochs_and_its_trained_tokens(
    exact_config, tmp_path, monkeypatch, step, change, length
):
    config = exact_config | {"train.checkpoint_every": step, "train.keep": "best"}
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, tmp_path, on_progress=commands.stop_after(step + 2))
    stored = Checkpoints(tmp_path / "checkpoints", NOW).read(step)
    change_examples(monkeypatch, change)
    monkeypatch.setattr(migrations, "stored_ids", pytest.fail)
    icsl_jax.train(config, tmp_path)

    log = commands.read_json_lines(tmp_path / "log.jsonl")
    assert [each["last_step"] for each in log if "dev" in each] == [length, 2 * length]
    epochs = [(each["step"], each["epoch"]) for each in log if "step" in each]
    assert epochs == [(n + 1, n // length + 1) for n in range(2 * length)]
    table = load_file(tmp_path / "model/model.safetensors")[WORD_EMBEDDINGS]
    rows = stored[f"state.params.{WORD_EMBEDDINGS}"]
    np.testing.assert_equal(np.square(rows[:, None] - table).sum(-1).argmin(1), stored[IDS])


@pytest.mark.parametrize("step", [5, 12])
def test_a_stop_in_the_first_epoch_does_not_pass_for_its_length(
    exact_config, tmp_path, monkeypatch, step
):
    def killed(*_):
        raise KeyboardInterrupt

    config = exact_config | {"train.checkpoint_every": 2}  # Short blocks let it stop soon.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("icsl_jax.training.run.save_model", killed)
        icsl_jax.train(config, tmp_path, on_log=lambda line: line.get("step") == step)
    last = latest_step(tmp_path / "checkpoints")
    assert (last < 12) == (step < 12)
    train = icsl_jax.train(config, tmp_path)["train"]
    assert (train["steps"], train["planned_steps"], train["stopped_by"]) == (last, 24, "on_log")
