"""AdamW and its schedule."""

from typing import NamedTuple

import jax
import numpy as np
import optax

from icsl_jax.model.joint import HEADS, Params
from icsl_jax.settings import TrainSettings
from icsl_jax.training.tag_parts import TagParts, through_parts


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


def adamw(
    rates: Rates, frozen: tuple[str, ...] = (), tag_parts: TagParts | None = None
) -> optax.GradientTransformation:
    adam = optax.scale_by_adam(eps=rates.epsilon)

    def at(rate: float, direction: optax.GradientTransformation) -> optax.GradientTransformation:
        return optax.chain(
            direction,
            optax.add_decayed_weights(rates.weight_decay, decay_mask),
            optax.scale_by_learning_rate(rate),
        )

    def group_of(name: str) -> str:
        if name.startswith(frozen):
            return "frozen"
        if name.startswith("slot_head") and tag_parts is not None:
            return "by_parts"
        return "heads" if name.startswith(HEADS) else "encoder"

    groups = {
        "encoder": at(rates.encoder, adam),
        "heads": at(rates.heads, adam),
        "frozen": optax.set_to_zero(),
    }
    if tag_parts is not None:
        groups["by_parts"] = at(rates.heads, through_parts(adam, tag_parts))
    return optax.partition(groups, lambda params: {name: group_of(name) for name in params})


def decay_mask(params: Params) -> dict[str, bool]:
    """Weight decay skips every bias and LayerNorm."""
    return {name: name.endswith((".kernel", ".embedding")) for name in params}


def initial_state(
    params: Params,
    bias_correction: bool,
    frozen: tuple[str, ...] = (),
    tag_parts: TagParts | None = None,
) -> optax.OptState:
    """The optimiser's state, in host memory that is not touched until it is used."""
    shapes = jax.eval_shape(adamw(Rates(0, 0, 0, 0), frozen, tag_parts).init, params)
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    # Adam divides by 1 - beta ** count, which a large count makes exactly 1.
    return state if bias_correction else optax.tree.set(state, count=np.int32(2**30))
