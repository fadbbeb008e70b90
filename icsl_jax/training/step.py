"""One update, as a pure function that runs alike on one device or many."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from icsl_jax.batch import Batch
from icsl_jax.model.joint import JointModel, Params, apply
from icsl_jax.training.loss import Counts, Losses, joint_loss
from icsl_jax.training.optimizer import Rates, adamw
from icsl_jax.training.tag_parts import TagParts


class State(NamedTuple):
    params: Params
    optimizer: optax.OptState


class Controls(NamedTuple):
    """A step's arguments besides the state and the batch. All devices get the same."""

    seed: np.uint32
    step: int
    rates: Rates
    counts: Counts
    slot_weight: float
    tag_parts: TagParts | None = None


def train_step(
    model: JointModel, axis: str | None, state: State, parts: Batch, controls: Controls
) -> tuple[State, Losses]:
    """`parts` is this device's rows, with a first axis over which gradients accumulate."""
    key = jax.random.fold_in(jax.random.key(controls.seed), controls.step)
    if axis is not None:
        key = jax.random.fold_in(key, jax.lax.axis_index(axis))
    gradients, losses = _accumulate(model, state.params, parts, controls, key)
    if axis is not None:
        gradients, losses = jax.lax.psum((gradients, losses), axis)
    updates, optimizer = adamw(controls.rates, model.frozen, controls.tag_parts).update(
        gradients, state.optimizer, state.params
    )
    return State(optax.apply_updates(state.params, updates), optimizer), losses


def _accumulate(
    model: JointModel, params: Params, parts: Batch, controls: Controls, key: Array
) -> tuple[Params, Losses]:
    def of_part(index: Array | int) -> tuple[Params, Losses]:
        batch = jax.tree.map(lambda array: array[index], parts)

        def loss(params: Params) -> tuple[Array, Losses]:
            return joint_loss(
                apply(model, params, batch, jax.random.fold_in(key, index)),
                batch,
                controls.counts,
                model.multi,
                controls.slot_weight,
            )

        result: tuple[Params, Losses] = jax.grad(loss, has_aux=True)(params)
        return result

    if len(parts.ids) == 1:
        return of_part(0)
    zeros = optax.tree.zeros_like(params), Losses(jnp.zeros(()), jnp.zeros(()))
    total: tuple[Params, Losses] = jax.lax.fori_loop(
        0, len(parts.ids), lambda index, sums: optax.tree.add(sums, of_part(index)), zeros
    )
    return total
