"""A method's schedule and optimiser must give what a step and a checkpoint can take."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from icsl_jax.config.method_file import MethodFile
from icsl_jax.model.spec import Params
from icsl_jax.training.checks.trial import describe
from icsl_jax.training.optimizer import tabulate
from icsl_jax.training.step import TrainFns


def check_optimizer(fns: TrainFns, method: MethodFile, params: Params, steps: int) -> None:
    with method.running("make_schedule"):
        rates = _checked_rates(fns, method, steps)
    with method.running("make_optimizer"):
        _check_update(fns, method, fns.trainable(params), rates)


def _checked_rates(fns: TrainFns, method: MethodFile, steps: int) -> np.ndarray:
    expected = "make_schedule must return an optax schedule: a function from a count to a rate"
    if not callable(schedule := fns.schedule(steps)):
        raise method.mistake(f"{expected}, not {describe(schedule)}.")
    try:
        rates = tabulate(schedule, steps)
    except jax.errors.ConcretizationTypeError:
        raise method.mistake(
            f"{expected}. The count is a JAX array, so use jnp.where and jnp's functions in place "
            "of `if`, `min` and `math`."
        ) from None
    if rates.ndim != 1 or not (np.isfinite(rates[:steps]) & (rates[:steps] >= 0)).all():
        raise method.mistake(f"{expected}, which is one finite number of at least 0.")
    return rates.astype(np.float32)


def _check_update(fns: TrainFns, method: MethodFile, params: Params, rates: np.ndarray) -> None:
    if not isinstance(optimizer := fns.optimizer(rates), optax.GradientTransformation):
        expected = "make_optimizer must return an optax.GradientTransformation"
        raise method.mistake(f"{expected}, not {describe(optimizer)}.")
    state = jax.eval_shape(optimizer.init, params)
    after = jax.eval_shape(optimizer.update, params, state, params)
    layout = partial(jax.tree.map, lambda leaf: f"{leaf.dtype}{leaf.shape}")
    if layout(after) != layout((params, state)):
        raise method.mistake(
            "the optimiser's update must give an update shaped like each parameter, and a state "
            "with the shapes and types that its init gives."
        )
    for leaf in jax.tree.leaves(state):
        if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) or not leaf.size:
            raise method.mistake(
                "a checkpoint cannot hold the optimiser's state, which has a random key or an "
                "empty array in it. Keep a count there, and fold that into a key."
            )
