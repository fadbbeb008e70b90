"""The model that a method trains and scores must be the one that is saved."""

import pytest

import icsl_jax
from icsl_jax import UserError
from icsl_jax.config.method_file import Method
from icsl_jax.config.method_patches import Snapshot
from icsl_jax.method import check
from icsl_jax.rejection import threshold

IMPORTS = "import jax, jax.numpy as jnp; from icsl_jax.method import *\n"
PERTURBED = """
def make_params(params, spec, key, config):
    return {{"down": jax.random.normal(key, (32, 8)), "up": jnp.zeros((8, 32))}}
def loss(forward, params, batch, key, config):
    words = params["encoder.words.embedding"][batch.ids]
    adapted = jax.nn.gelu(words @ params["down"]) @ params["up"]
    def plain(delta):
        return joint_loss(forward(params, batch, key, delta), batch, config)["slot"].total
    delta = ({}) * (batch.segments > 0)[..., None]
    return joint_loss(forward(params, batch, key, perturbation=delta), batch, config)
"""
LOSS = """
def loss(forward, params, batch, key, config):
    {}
    return joint_loss(forward(params, batch, key), batch, config)
"""
IMPORT = "import icsl_jax.rejection.threshold as threshold\n"
PATCHES = {
    f"{IMPORT}threshold.RISK = 0.0{LOSS.format('pass')}": "threshold.RISK",
    IMPORT + LOSS.format("threshold.RISK = 0.0"): "threshold.RISK",
    f"{IMPORT}threshold.accepting = lambda *_: 0{LOSS.format('pass')}": "accepting",
    "from icsl_jax.model.encoders.layer import ACTIVATIONS\n"
    f"ACTIVATIONS['gelu'] = jax.nn.relu{LOSS.format('pass')}": "ACTIVATIONS",
    "from icsl_jax.model.pooling import by_mode\n"
    f"by_mode.__defaults__ = (1,){LOSS.format('pass')}": "by_mode",
}


@pytest.fixture
def keys(shallow_config, tmp_path):
    def with_method(body):
        (tmp_path / "mine.py").write_text(IMPORTS + body)
        return shallow_config | {"method.path": tmp_path / "mine.py"}

    return with_method


@pytest.mark.parametrize("delta", ["adapted", "adapted * (batch.progress > 0.8)"])
def test_an_adapter_that_would_be_dropped_is_refused_before_training(keys, delta):
    config = keys(PERTURBED.format(delta))
    with pytest.raises(UserError, match="adds to the word embeddings what prediction lacks"):
        check(config["method.path"], config)


def test_an_adapter_that_shows_only_once_it_is_trained_is_not_saved(keys, tmp_path):
    body = PERTURBED.format("1e-4 * adapted")
    config = keys(body) | {"train.head_rate_factor": 300, "train.adam_epsilon": 1e-12}
    check(config["method.path"], config)
    with pytest.raises(UserError, match="another model than the one that is scored and saved"):
        icsl_jax.train(config, tmp_path / "run")
    assert not (tmp_path / "run/model").exists()


@pytest.mark.parametrize(
    "delta",
    [
        "0.1 * jnp.sign(jax.grad(plain)(0 * words))",
        "-(words + 1) * jax.random.bernoulli(key, 0.3, (*batch.ids.shape, 1))",
    ],
)
def test_an_attack_or_noise_is_no_other_model(keys, tmp_path, delta):
    icsl_jax.train(keys(PERTURBED.format(delta)) | {"train.max_steps": 2}, tmp_path / "run")
    assert (tmp_path / "run/metrics.json").is_file()


@pytest.mark.parametrize("body", PATCHES, ids=PATCHES.values())
def test_a_change_to_the_package_is_refused_and_undone(keys, tmp_path, body):
    before = Snapshot()
    for _ in range(2):
        with pytest.raises(UserError, match=f"it changes .*{PATCHES[body]}. The saved model"):
            icsl_jax.train(keys(body), tmp_path / "run")
        assert not before.patches()
    assert not (tmp_path / "run").exists()


def test_a_change_that_is_made_during_training_is_refused_at_the_end(keys, tmp_path):
    body = f"""{IMPORT}
calls = []
def metrics(gold, predicted, config):
    calls.append(1)
    if len(calls) > 1:
        threshold.RISK = 0.0
    return {{}}
"""
    with pytest.raises(UserError, match=r"it changes .*RISK"):
        icsl_jax.train(keys(body), tmp_path / "run")
    assert threshold.RISK and not (tmp_path / "run/model").exists()


def test_a_run_that_began_with_such_a_change_goes_on(keys, tmp_path, monkeypatch):
    monkeypatch.setattr(threshold, "RISK", threshold.RISK)
    config = keys(next(iter(PATCHES))) | {"train.max_steps": 1}
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(Method, "refuse_patches", lambda *_: None)
        metrics = icsl_jax.train(config, tmp_path / "run")
    (tmp_path / "run/metrics.json").unlink()
    assert icsl_jax.train(config, tmp_path / "run")["dev"] == metrics["dev"]
