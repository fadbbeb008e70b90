"""A method's schedule and optimiser must give what a step and a checkpoint can take."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from icsl_jax.model.spec import Params
from icsl_jax.training.loss import describe
from icsl_jax.training.optimizer import tabulate
from icsl_jax.training.step import TrainFns

layout = partial(jax.tree.map, lambda leaf: f"{leaf.dtype}{leaf.shape}")


def check_optimizer(fns: TrainFns, params: Params, steps: int) -> None:
    with fns.recipe.running("make_schedule"):
        rates = _checked_rates(fns, steps)
    with fns.recipe.running("make_optimizer"):
        _check_update(fns, fns.trainable(params), rates)


def _checked_rates(fns: TrainFns, steps: int) -> np.ndarray:
    mistake = partial(fns.recipe.mistake, "make_schedule")
    expected = "make_schedule must return an optax schedule: a function from a count to a rate"
    if not callable(schedule := fns.schedule(steps)):
        raise mistake(f"{expected}, not {describe(schedule)}.")
    try:
        rates = tabulate(schedule, steps)
    except jax.errors.ConcretizationTypeError:
        raise mistake(
            f"{expected}. The count is a JAX array, so use jnp.where and jnp's functions in place "
            "of `if`, `min` and `math`."
        ) from None
    if rates.ndim != 1 or not (np.isfinite(rates[:steps]) & (rates[:steps] >= 0)).all():
        raise mistake(f"{expected}, which is one finite number of at least 0.")
    return rates.astype(np.float32)


def _check_update(fns: TrainFns, params: Params, rates: np.ndarray) -> None:
    mistake = partial(fns.recipe.mistake, "make_optimizer")
    if not isinstance(optimizer := fns.optimizer(rates), optax.GradientTransformation):
        expected = "make_optimizer must return an optax.GradientTransformation"
        raise mistake(f"{expected}, not {describe(optimizer)}.")
    state = jax.eval_shape(optimizer.init, params)
    after = jax.eval_shape(optimizer.update, params, state, params)
    if layout(after) != layout((params, state)):
        raise mistake(
            "the optimiser's update must give an update shaped like each parameter, and a state "
            "with the shapes and types that its init gives."
        )
    for leaf in jax.tree.leaves(state):
        if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) or not leaf.size:
            raise mistake(
                "a checkpoint cannot hold the optimiser's state, which has a random key or an "
                "empty array in it. Keep a count there, and fold that into a key."
            )
