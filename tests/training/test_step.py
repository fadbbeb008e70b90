from functools import partial

import jax
import numpy as np
import optax
import pytest

from icsl_jax.data.batch import assemble
from icsl_jax.data.bucketing import bucket
from icsl_jax.data.examples import Examples
from icsl_jax.data.packing import pack
from icsl_jax.data.padding import pad
from icsl_jax.model.joint import JointModel, apply, fresh_param, param_shapes
from icsl_jax.model.spec import Architecture
from icsl_jax.training.loss import Counts, joint_loss
from icsl_jax.training.optimizer import Rates, initial_state
from icsl_jax.training.step import Controls, State, train_step
from tests import tiny

MODEL = JointModel(Architecture(**tiny.SIZES | {"num_hidden_layers": 1}), 3, 5)
CHANCE = np.random.default_rng(0)
PARAMS = {
    name: 10 * fresh_param(name, shape, CHANCE) for name, shape in param_shapes(MODEL).items()
}
STATE = State(PARAMS, initial_state(PARAMS, True))
LENGTHS = [30, 2, 7]
EXAMPLES = Examples(
    CHANCE.integers(0, 50, 39),
    CHANCE.integers(-1, 5, 39),
    np.array(LENGTHS),
    np.array([0, 2, -1]),
)
COUNTS = Counts(2, int(EXAMPLES.tag_counts.sum()))
CONTROLS = Controls(np.uint32(0), 1, Rates(0.1, 0.1, 0.01, 1.0), COUNTS, 1.0)
BATCH = assemble(EXAMPLES, range(3), pad(LENGTHS, 32), rows=4, per_row=1)


def step_over(model, devices, accumulation, batch=BATCH, controls=CONTROLS):
    """Under `vmap`, which gives the step the same named axis as `pmap` does."""
    parts = jax.tree.map(
        lambda array: array.reshape(devices, accumulation, -1, array.shape[-1]), batch
    )
    mapped = jax.vmap(
        partial(train_step, model, "devices"), (None, 0, None), None, axis_name="devices"
    )
    return jax.jit(mapped)(STATE, parts, controls)


def assert_close(tree, expected):
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4), tree, expected)


def test_padding_bucketing_and_packing_give_one_loss():
    layouts = [pad(LENGTHS, 50), bucket(LENGTHS, 50), pack(LENGTHS, 40)]
    assert [(len(layout.rows), layout.width) for layout in layouts] == [(3, 50), (3, 32), (1, 40)]
    loss = jax.jit(lambda batch: joint_loss(apply(MODEL, PARAMS, batch), batch, COUNTS))
    padded, bucketed, packed = (
        loss(assemble(EXAMPLES, range(3), layout, len(layout.rows), 3)) for layout in layouts
    )
    assert_close(bucketed, padded)
    assert_close(packed, padded)


@pytest.mark.parametrize(("devices", "accumulation"), [(4, 1), (1, 4), (2, 2)])
def test_uneven_and_empty_shares_give_the_update_of_the_whole_batch(devices, accumulation):
    whole = step_over(MODEL, 1, 1)
    assert_close(step_over(MODEL, devices, accumulation), whole)
    assert np.isfinite(whole[1]).all()


def test_the_slot_weight_scales_the_gradient_but_not_the_loss_that_is_reported():
    (plain, losses), (weighted, same_losses) = (
        step_over(MODEL, 1, 1, controls=CONTROLS._replace(slot_weight=w)) for w in (1.0, 3.0)
    )
    before, after = (
        optax.tree.get(state.optimizer.inner_states["heads"], "mu") for state in (plain, weighted)
    )
    for name, factor in (("intent_head.kernel", 1), ("slot_head.kernel", 3)):
        assert np.abs(before[name]).max() > 0.01
        assert_close(after[name], factor * before[name])
    assert_close(same_losses, losses)


@pytest.mark.parametrize("shares", [(2, 1), (1, 2)])
def test_shares_with_the_same_rows_get_different_dropout(shares):
    model = MODEL.clone(dropout=0.3)
    twice = jax.tree.map(lambda array: np.concatenate([array, array]), BATCH)
    first_alone = twice._replace(tags=np.concatenate([BATCH.tags, np.full_like(BATCH.tags, -1)]))
    both, first = (step_over(model, *shares, batch)[1].slot for batch in (twice, first_alone))
    assert float(both) != pytest.approx(2 * float(first), rel=1e-3)


def test_rematerialisation_keeps_the_dropout_masks():
    model = MODEL.clone(dropout=0.3)
    assert_close(step_over(model.clone(remat=True), 1, 1), step_over(model, 1, 1))
