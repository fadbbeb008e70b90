"""AdamW and its schedule."""

from typing import NamedTuple

import jax
import numpy as np
import optax

from icsl_jax.model.joint import HEADS, Params
from icsl_jax.settings import TrainSettings


class Rates(NamedTuple):
    """One step's settings. They are arguments of the step, so a new value compiles nothing."""

    encoder: float
    heads: float
    weight_decay: float
    epsilon: float


def rates_at(step: int, steps: int, settings: TrainSettings) -> Rates:
    """Linear warm-up, then linear decay to 0 at the last step. Steps count from 1."""
    warmup = max(1, int(settings.warmup_ratio * steps))
    share = step / warmup if step <= warmup else (steps - step) / (steps - warmup)
    rate = settings.learning_rate * share
    return Rates(
        rate, rate * settings.head_rate_factor, settings.weight_decay, settings.adam_epsilon
    )


def adamw(rates: Rates, frozen: tuple[str, ...] = ()) -> optax.GradientTransformation:
    def part(rate: float) -> optax.GradientTransformation:
        return optax.adamw(
            rate, eps=rates.epsilon, weight_decay=rates.weight_decay, mask=decay_mask
        )

    def part_of(name: str) -> str:
        return (
            "frozen"
            if name.startswith(frozen)
            else "heads"
            if name.startswith(HEADS)
            else "encoder"
        )

    return optax.partition(
        {"encoder": part(rates.encoder), "heads": part(rates.heads), "frozen": optax.set_to_zero()},
        lambda params: {name: part_of(name) for name in params},
    )


def decay_mask(params: Params) -> dict[str, bool]:
    """Weight decay skips every bias and LayerNorm."""
    return {name: name.endswith((".kernel", ".embedding")) for name in params}


def initial_state(
    params: Params, bias_correction: bool, frozen: tuple[str, ...] = ()
) -> optax.OptState:
    """The optimiser's state, in host memory that is not touched until it is used."""
    shapes = jax.eval_shape(adamw(Rates(0, 0, 0, 0), frozen).init, params)
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    # Adam divides by 1 - beta ** count, which a large count makes exactly 1.
    return state if bias_correction else optax.tree.set(state, count=np.int32(2**30))
