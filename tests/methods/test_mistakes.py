"""A mistake in a method file is reported before training, with the file and what was expected."""

import re

import pytest

import icsl_jax
from icsl_jax import UserError, load_config
from icsl_jax.config.method_file import Method, read_method
from icsl_jax.method import check

IMPORTS = "import flax.linen as nn, jax, jax.numpy as jnp, optax; from icsl_jax.method import *\n"
KEYS = "def get_config(): return {'alpha': 1.0, 'passes': 2, 'on': False, 'kind': 'a'}\n"
HEADS = """
class Heads(nn.Module):
    spec: object
    @nn.compact
    def __call__(self, encoded, batch):
        pooled, states = encoded.pooled, encoded.states
        {}
        return nn.Dense(self.spec.num_intents)(pooled), nn.Dense(self.spec.num_tags)(states)
def make_heads(spec, config): return Heads(spec)
"""
LOSS = """
def loss(forward, params, batch, key, config):
    x = params["pooler.bias"][0] + batch.ids
    real = batch.segments > 0
    return {}
"""
AUGMENT = """
from dataclasses import replace; import numpy as np
def augment(utterances, epoch, rng, config): return [{} for u in utterances]
"""
FEATURES = "def features(utterance, spec, config): return {{'a': {}}}"
PARAMS = "def make_params(params, spec, key, config): return {{'{}': jnp.zeros((32, 32))}}\n"
EFFECTIVE = "def effective_params(params, config): return {}"
DECODE = "def decode(output, words, spec, config): return {}"
# The model as it is scored runs too, but only as a teacher.
MERGED_IN_THE_LOSS = (
    PARAMS.format("mine")
    + """
def loss(forward, params, batch, key, config):
    kept = jax.random.bernoulli(key, 0.9, (32, 32))
    merged = params | {"pooler.kernel": params["pooler.kernel"] + kept * params["mine"]}
    output, teacher = forward(merged, batch), jax.lax.stop_gradient(forward(params, batch))
    gap = (batch.intents != NO_LABEL) * ((output.intents - teacher.intents) ** 2).sum(-1)
    return joint_loss(output, batch, config) | {"gap": Term(gap.sum(), (gap > 0).sum())}
"""
)
PAIRS = """
def loss(forward, params, batch, key, config):
    y = {}(batch.intents).ravel()
    alike = ((y[:, None] == y[None]) & (y != NO_LABEL)[None]).sum(-1) - (y != NO_LABEL)
    noise = 1 + 0.01 * jax.random.normal(key)
    return {{"pairs": Term(noise * params["pooler.bias"][0] * alike.sum(), (y != NO_LABEL).sum())}}
"""


@pytest.fixture(scope="module")
def config(config, one_layer):
    return config | {"model.encoder": one_layer}


@pytest.fixture
def write(tmp_path):
    def write(body):
        (tmp_path / "mine.py").write_text(IMPORTS + body)
        return tmp_path / "mine.py"

    return write


MISTAKES = {
    "def loss(": "SyntaxError",
    "x = 1 / 0": "line 2: ZeroDivisionError",
    "x = 1": "defines no hook",
    "def make_optimiser(a, b, c): pass": "make_optimiser is not a hook.*mean make_optimizer",
    KEYS + "los = lambda: 1": "los is not a hook",
    KEYS + "def tx(a, b, c): tx = optax.sgd(a); return tx": "tx is not a hook",
    KEYS + "class Forgotten(nn.Module): pass": "Forgotten is not a hook",
    "def loss(batch): pass": r"loss\(forward, params, batch, key, config\)",
    "def get_config(): return {'sizes': [1]}": "cannot declare method.sizes",
    "def get_config(): return {'lambda': 1}": "cannot declare method.lambda",
    "def get_config(): pass": "must return a ConfigDict",
    "def make_heads(spec, config): return nn.Dense": "must return a Flax Linen module",
    HEADS.format("pooled = pooled[:, 0]"): r"shape \(rows, per_row, spec.num_intents\)",
    HEADS.format("states = states + pooled"): "make_heads failed: line 8: TypeError",
    HEADS.format("pooled = pooled + states[:, :1]"): "other intent logits in a packed row",
    HEADS.format("states = states + pooled[:, :1]"): "other tag logits in a packed row",
    HEADS.format("states = nn.Conv(8, 5)(states)"): "other tag logits in a packed row",
    HEADS.format(
        "states = states + self.param('g', nn.initializers.zeros, ()) * states.mean(1)[:, None]"
    ): "other tag logits in a packed row",
    HEADS.format("states = nn.Dense(8, name='pooler')(states)"): "name pooler, which is taken",
    HEADS.format("states = nn.BatchNorm(False)(states)"): "also hold batch_stats",
    LOSS.format("x.sum()"): "dict of terms.*not an array",
    LOSS.format("{'a': (x.sum(), 1)}"): "dict of terms.*but a is",
    LOSS.format("{'a': Term(x, 1)}"): "total of the term a must be one number",
    LOSS.format("{'a': Term(x.sum(), 1, config.method.beta)}"): "line 6: AttributeError.*beta",
    LOSS.format("{'a': Term(x.mean(), real.sum())}"): "term a changes with the padding",
    LOSS.format("{'a': Term((real * x).sum() / real.sum(), 1)}"): "NaN.*all padding",
    LOSS.format("{'a': Term(jnp.sqrt(0.0 * x**2).sum(), 0)}"): "gradient is NaN",
    LOSS.format("{'a': Term((real * x).max(1).sum(), real.sum())}"): "term a changes.*neighbours",
    HEADS.format(
        "states = states * (batch.tags != NO_LABEL)[..., None]"
    ): "with the labels.*is_word",
    HEADS.format(
        "return nn.Dense(self.spec.num_intents)(pooled), None"
    ): "both a loss and a decode",
    MERGED_IN_THE_LOSS: "another model.*pooler.kernel.*effective_params",
    AUGMENT.format("u.text"): "must return some Utterances",
    AUGMENT.format("replace(u, text='um ' + u.text)"): "now lies on.*with edit",
    AUGMENT.format("replace(u, intent='new')"): "labels that train lacks: new",
    AUGMENT.format("edit(u, [(0, 0, f'{np.random.rand()} ')])"): "Draw only from its `rng`",
    FEATURES.format("utterance.extra['domain']"): "KeyError.*failed on a plain text.*a default",
    FEATURES.format("PerWord([1, 2])"): r"shape \(2,\) for 1 words",
    "def make_texts(spec, config): return ['']": "blank or longer",
    PARAMS.format("mine"): "nothing reads what make_params gives",
    PARAMS.format("pooler.mine") + EFFECTIVE.format("{}"): "only new parameters",
    EFFECTIVE.format("{'pooler.kernal': params['pooler.kernel']}"): "mean pooler.kernel",
    EFFECTIVE.format("{'pooler.kernel': params['pooler.bias']}"): r"in its shape \(32, 32\)",
    "def is_frozen(name, config): return True": "no parameter to train",
    DECODE.format("'flight', []"): "a score for each of the 4 intents",
    DECODE.format("output.intents, [(0, len(words), 'to', 1.0)]"): "first and last word",
    DECODE.format("output.intents, [(0, 0, 'to', 1.0)] * 2"): "which overlap",
    "def metrics(gold, predicted, config): return {'slot_f1': 1}": "no name that is built in",
    "def metrics(gold, predicted, config): return 1 / 0": "metrics failed: line 2",
    "def make_schedule(config, steps): return 0.1": "a function from a count to a rate, not 0.1",
    "def make_schedule(config, steps): return lambda n: 1 if n else 0": "use jnp.where",
    "def make_schedule(config, steps): return lambda n: 1 / n": "finite",
    "def make_optimizer(schedule, spec, config): return optax.adam": "GradientTransformation, not",
    "def make_optimizer(*_): return optax.stateless(lambda g, p: {})": "shaped like each parameter",
}


@pytest.mark.parametrize(("body", "message"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_a_mistake_is_named_before_any_folder_is_made(config, write, tmp_path, body, message):
    with pytest.raises(UserError, match=rf"^{re.escape(str(write(body)))}: .*{message}"):
        icsl_jax.train(config | {"method.path": tmp_path / "mine.py"}, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_heads_built_from_the_helpers_pass_but_tag_parts_need_their_layer(config, write):
    mixing = (
        "mask = attention_mask(batch)[:, None]; "
        "states = nn.MultiHeadAttention(2)(states, mask=mask) + to_pieces(pooled, batch); "
        "pooled = mean_by_utterance(states + encoded.layers[-2], batch)"
    )
    check(write(HEADS.format(mixing)), config)
    with pytest.raises(UserError, match='named "slot_head"'):
        check(write(HEADS.format(mixing)), config | {"train.share_tag_parts": True})


def test_sound_terms_pass_whatever_they_draw(config, write):
    body = """
def loss(forward, params, batch, key, config):
    real, (a, b, c) = batch.segments > 0, jax.random.split(key, 3)
    noisy = params | {"slot_head.bias": params["slot_head.bias"] + jax.random.normal(c)}
    rare = real & jax.random.bernoulli(a, 0.01, real.shape)
    return joint_loss(forward(noisy, batch, key), batch, config) | {
        "noise": Term((real * jax.random.normal(b, real.shape)).sum(), real.sum()),
        "rare": Term((rare * batch.ids).sum(), rare.sum()),
        "coin": Term(real.sum() * jax.random.bernoulli(b), real.sum()),
        "penalty": Term((params["pooler.kernel"] ** 2).sum(), 1, batch.progress),
    }
"""
    check(write(body), config | {"train.accumulation": 2})


def test_weights_may_be_moved_uphill_for_a_step(config, write):
    body = """
def loss(forward, params, batch, key, config):
    terms = lambda p: joint_loss(forward(p, batch, key), batch, config)
    uphill = jax.lax.stop_gradient(jax.grad(lambda p: terms(p)["intent"].total)(params))
    return terms({name: array + 0.01 * uphill[name] for name, array in params.items()})
"""
    check(write(body), config)


def test_a_term_that_compares_utterances_needs_the_whole_update(config, write, caplog):
    check(write(PAIRS.format("forward.gather")), config)
    assert "needs one device" not in caplog.text
    with pytest.raises(UserError, match="gather needs the whole update at once"):
        check(write(PAIRS.format("forward.gather")), config | {"train.accumulation": 2})
    check(write(PAIRS.format("")), config)
    assert "needs one device" in caplog.text
    with pytest.raises(
        UserError, match=r"term pairs .* compares or pools utterances.*forward\.gather"
    ):
        check(write(PAIRS.format("")), config | {"train.accumulation": 2})


def test_a_mean_for_each_part_is_told_from_a_comparison(config, write):
    mean = LOSS.format("{'a': Term((real * x).sum() / jnp.maximum(real.sum(), 1) ** 0.5, 1)}")
    with pytest.raises(UserError, match="a sum and its count, not a mean"):
        check(write(mean), config | {"train.accumulation": 2})


def test_a_files_own_helpers_are_no_hooks_whatever_their_names(config, write, caplog):
    body = """
from sklearn import metrics
features = 8
def decode(x): return x
def augment(batch, key, rate, config): return decode(batch)
def make_schedule(config, steps): return optax.constant_schedule(augment(0.1, 0, 0, config))
"""
    assert list(read_method(write(body)).hooks) == ["make_schedule"]
    assert "uses its own augment" in caplog.text
    tested = "def augment(a, b, c, d): return a\ndef main(): augment([], 0, 0, 0)\nmain()"
    assert list(read_method(write(tested)).hooks) == ["augment"]


@pytest.mark.parametrize(
    "body",
    [
        "def augment(u, e, r, c): return u\ndef make_texts(spec, config): augment([], 0, 0, 0)",
        "def augment(utterances, rng): return utterances\naugment([], 0)\n" + KEYS,
    ],
)
def test_a_function_that_may_be_a_hook_or_a_helper_begins_no_run(config, write, body):
    with pytest.raises(UserError, match=r"hook or a helper.*augment\(utterances, epoch"):
        check(write(body), config)


def test_a_run_that_began_with_such_a_helper_goes_on(config, write, tmp_path, monkeypatch):
    body = """
def augment(batch, key, rate, config): return batch
def make_schedule(config, steps): return optax.constant_schedule(augment(0.1, 0, 0, config))
"""
    keys = config | {"method.path": write(body), "train.max_steps": 1}
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(Method, "check_has_no_doubt", lambda self: None)
        metrics = icsl_jax.train(keys, tmp_path / "run")
    (tmp_path / "run/metrics.json").unlink()
    assert icsl_jax.train(keys, tmp_path / "run")["dev"] == metrics["dev"]


def test_its_keys_get_their_defaults_and_types(write):
    given = {"method.path": write(KEYS), "method.alpha": "-2", "method.on": "true"}
    method = load_config("demo", given).method
    assert (method.alpha, method.passes, method.on, method.kind) == (-2.0, 2, True, "a")
    for key, value, message in (
        ("method.alpa", 1, "Did you mean method.alpha"),
        ("method.passes", "2.5", "whole number"),
        ("method.alpha", "inf", "must be a number"),
        ("method.path", "", "until method.path names a file"),
        ("method.path", "nothing.py", "nothing.py does not exist"),
    ):
        with pytest.raises(UserError, match=message):
            load_config("demo", given | {key: value})


def test_a_users_own_method_py_is_not_overwritten(config, write, tmp_path):
    (tmp_path / "method.py").write_text("precious")
    with pytest.raises(UserError, match="would be overwritten"):
        icsl_jax.train(config | {"method.path": write(KEYS)}, tmp_path)
