from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

from icsl_jax.config.settings import make_settings
from icsl_jax.data.batch import assemble
from icsl_jax.data.bucketing import bucket
from icsl_jax.data.examples import Examples
from icsl_jax.data.packing import pack
from icsl_jax.data.padding import pad
from icsl_jax.model.joint import apply, new_param, param_shapes
from icsl_jax.model.spec import Architecture
from icsl_jax.part import Part
from icsl_jax.recipe import Recipe
from icsl_jax.training.loss import Term, joint_loss
from icsl_jax.training.param_layout import Vocabulary
from icsl_jax.training.step import Constants, State, StepInputs, TrainFns, train_step
from tests import tiny
from tests.networks import model_of

MODEL = model_of(Architecture(**tiny.SIZES | {"num_hidden_layers": 1}))
RNG = np.random.default_rng(0)
WHOLE = {name: 10 * new_param(name, shape, RNG) for name, shape in param_shapes(MODEL).items()}
LENGTHS = [30, 2, 7]
EXAMPLES = Examples(
    RNG.integers(0, 50, 39),
    RNG.integers(-1, 5, 39),
    np.array(LENGTHS),
    np.array([0, 2, -1]),
)
VOCABULARY = Vocabulary.of(EXAMPLES.ids, WHOLE)
PARAMS = VOCABULARY.shrink(WHOLE)
COUNTS = {"intent": 2, "slot": int(EXAMPLES.tag_counts.sum())}
BATCH = assemble(EXAMPLES, range(3), pad(LENGTHS, 32), rows=4, per_row=1)
RATES = np.full(4, 0.1, np.float32)


def recipe_of(model=MODEL, hooks=None, **keys):
    config = make_settings({"train": {"adam_epsilon": 1, "head_rate_factor": 1} | keys})
    return TrainFns(
        model, config, Recipe.of([Part(Path("mine.py"), hooks)] if hooks else [], config)
    )


@cache
def compiled(fns):
    """Under `vmap`, which gives the step the same named axis as `pmap` does."""
    step = partial(train_step, fns, "devices")
    return jax.jit(jax.vmap(step, (None, 0, None), None, axis_name="devices"))


def step_over(fns, devices=1, accumulation=1, batch=BATCH, **hyperparameters):
    parts = jax.tree.map(
        lambda array: array.reshape(devices, accumulation, -1, array.shape[-1]), batch
    )
    state = State(PARAMS, fns.initial_optimizer_state(PARAMS, RATES))
    constants = Constants(np.uint32(0), RATES, fns.hyperparameters() | hyperparameters, VOCABULARY)
    inputs = StepInputs(1, None if fns.replaces("loss") else COUNTS, constants)
    return compiled(fns)(state, parts, inputs)


def assert_close(tree, expected):
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4), tree, expected)


def test_padding_bucketing_and_packing_give_one_loss():
    layouts = [pad(LENGTHS, 50), bucket(LENGTHS, 50), pack(LENGTHS, 40)]
    assert [(len(layout.rows), layout.width) for layout in layouts] == [(3, 50), (3, 32), (1, 40)]
    config = make_settings({})
    loss = jax.jit(lambda batch: joint_loss(apply(MODEL, WHOLE, batch), batch, config))
    padded, bucketed, packed = (
        loss(assemble(EXAMPLES, range(3), layout, len(layout.rows), 3)) for layout in layouts
    )
    assert_close(bucketed, padded)
    assert_close(packed, padded)


@pytest.mark.parametrize(("devices", "accumulation"), [(4, 1), (1, 4), (2, 2)])
def test_uneven_and_empty_shards_give_the_update_of_the_whole_batch(devices, accumulation):
    whole = step_over(recipe_of())
    assert_close(step_over(recipe_of(), devices, accumulation), whole)
    assert np.isfinite(list(whole[1].values())).all()


def test_a_term_is_a_mean_over_the_whole_update_even_if_the_model_decides_its_count():
    def loss(forward, params, batch, key, config):
        surest = forward(params, batch).tags.max(-1)
        is_sure = (surest > -0.5) & (batch.segments > 0)
        own = Term(-(is_sure * surest).sum(), is_sure.sum(), weight=0.0)
        return joint_loss(forward(params, batch, key), batch, config) | {"own": own}

    state, losses = step_over(recipe_of(hooks={"loss": loss}), 2, 2)
    surest = np.asarray(jax.jit(partial(apply, MODEL))(WHOLE, BATCH).tags.max(-1))
    chosen = surest[(surest > -0.5) & (BATCH.segments > 0)]
    assert 0 < len(chosen) < sum(LENGTHS)
    assert losses.pop("own") == pytest.approx(-chosen.mean(), rel=1e-4)
    assert_close((state, losses), step_over(recipe_of()))


def test_a_loss_may_bring_in_pieces_that_train_never_uses():
    batch = BATCH._replace(ids=np.where(BATCH.ids % 2, 77, BATCH.ids))
    assert VOCABULARY.rows[77] < 0

    @jax.jit
    def run(params):
        forward = recipe_of(hooks={"loss": None}).forward(params, VOCABULARY)
        given = forward.params_from({})
        copied = jax.tree.map(lambda array: array + 0, given)
        return given, forward(given, batch).tags, forward(copied, batch).tags

    given, *tags = run(PARAMS)
    assert_close(given, WHOLE)
    assert_close(tags, [jax.jit(partial(apply, MODEL))(WHOLE, batch).tags] * 2)


def test_the_slot_weight_scales_the_gradient_but_not_the_loss_that_is_reported():
    (plain, losses), (weighted, same_losses) = (
        step_over(recipe_of(), slot_loss_weight=weight) for weight in (1.0, 3.0)
    )
    before, after = (
        optax.tree.get(state.optimizer.inner_states["heads"], "mu") for state in (plain, weighted)
    )
    for name, factor in (("intent_head.kernel", 1), ("slot_head.kernel", 3)):
        assert np.abs(before[name]).max() > 0.01
        assert_close(after[name], factor * before[name])
    assert_close(same_losses, losses)


def test_clipping_and_freezing_hold_for_a_methods_optimiser_too():
    hooks = {"make_optimizer": lambda schedule, spec, config: optax.sgd(schedule)}
    state, _ = step_over(recipe_of(hooks=hooks, clip_norm=0.5, frozen_layers=1), 2)
    moved = {name: state.params[name] - PARAMS[name] for name in PARAMS}
    assert optax.tree.norm(moved) == pytest.approx(0.1 * 0.5, rel=1e-3)
    modules = {name.partition(".")[0] for name, change in moved.items() if change.any()}
    assert modules == {"pooler", "intent_head", "slot_head"}


def test_frozen_layers_are_the_lowest_with_the_embeddings():
    model = model_of(Architecture(**tiny.SIZES | {"num_hidden_layers": 12}))
    names = recipe_of(model, frozen_layers=2).trainable(param_shapes(model))
    modules = {name.split(".")[1] for name in names if name.startswith("encoder.")}
    assert modules == {f"layer_{i}" for i in range(2, 12)}


@pytest.mark.parametrize("shards", [(2, 1), (1, 2)])
def test_shards_with_the_same_rows_get_different_dropout(shards):
    fns = recipe_of(replace(MODEL, dropout=0.3))
    twice = jax.tree.map(lambda array: np.concatenate([array, array]), BATCH)
    first_alone = twice._replace(tags=np.concatenate([BATCH.tags, np.full_like(BATCH.tags, -1)]))
    both, first = (step_over(fns, *shards, batch)[1]["slot"] for batch in (twice, first_alone))
    assert float(both) != pytest.approx(2 * float(first), rel=1e-3)


def test_rematerialisation_keeps_the_dropout_masks():
    model = replace(MODEL, dropout=0.3)
    assert_close(step_over(recipe_of(replace(model, remat=True))), step_over(recipe_of(model)))
