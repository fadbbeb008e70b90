"""The learning rate's schedule. A method's `make_schedule` replaces `default_schedule`."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from icsl_jax.config.settings import Settings

SHORTEST_TABLE = 2**16
"""Runs of up to this many steps have tables of one shape, and so one compiled step."""


def default_schedule(config: Settings, steps: int) -> optax.Schedule:
    """A linear warm-up, and then `train.schedule`. As in optax, the first update has count 0."""
    peak, warmup = config.train.learning_rate, max(1, int(config.train.warmup_ratio * steps))
    decay_steps = max(1, steps - warmup)
    after_warmup = {
        "linear": optax.linear_schedule(peak, 0.0, decay_steps),
        "cosine": optax.cosine_decay_schedule(peak, decay_steps),
        "constant": optax.constant_schedule(peak),
    }[config.train.schedule]
    if warmup == 1:
        return after_warmup
    rising = optax.linear_schedule(peak / warmup, peak, warmup - 1)
    return optax.join_schedules([rising, after_warmup], [warmup - 1])


def tabulate(schedule: optax.Schedule, steps: int) -> Float[np.ndarray, " counts"]:
    """The rate at each count. As the step's argument, another schedule compiles nothing."""
    counts = np.arange(max(SHORTEST_TABLE, 1 << steps.bit_length()), dtype=np.int64)
    with jax.enable_x64(True):  # For the log, where 0.0002 should not read 0.00019999999.
        return np.asarray(jax.vmap(schedule)(counts), np.float64)


def from_table(rates: Float[Array, " counts"]) -> optax.Schedule:
    return lambda count: jnp.take(rates, jnp.asarray(count, jnp.int32), mode="clip")
