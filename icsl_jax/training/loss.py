"""The joint loss."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from icsl_jax.batch import NO_LABEL, Batch
from icsl_jax.model import crf
from icsl_jax.model.joint import LogProbabilities


class Counts(NamedTuple):
    """How many labels a whole update has, on all devices together."""

    intents: int
    tags: int


class Losses(NamedTuple):
    intent: Float[Array, ""]
    slot: Float[Array, ""]


def joint_loss(
    output: LogProbabilities,
    batch: Batch,
    counts: Counts,
    multi: bool = False,
    slot_weight: float = 1,
) -> tuple[Float[Array, ""], Losses]:
    """This batch's share of the update's mean losses, so that shares need only be added up."""
    if output.transitions is None:
        slot = _cross_entropy(output.tags, batch.tags, batch.tag_shares)
    else:
        slot = crf.negative_log_likelihood(
            output.tags, output.transitions, batch.tags, batch.segments
        )
    if multi:
        each = optax.sigmoid_binary_cross_entropy(
            output.intents, jnp.asarray(batch.intent_shares, jnp.float32)
        )
        intent = jnp.where(batch.intents[..., None] == NO_LABEL, 0, each).sum()
    else:
        intent = _cross_entropy(output.intents, batch.intents, batch.intent_shares)
    losses = Losses(intent / jnp.maximum(counts.intents, 1), slot / jnp.maximum(counts.tags, 1))
    return losses.intent + slot_weight * losses.slot, losses


def _cross_entropy(
    log_probabilities: Float[Array, "rows n classes"],
    targets: Int[np.ndarray, "rows n"],
    shares: Float[np.ndarray, "rows n classes"] | None,
) -> Float[Array, ""]:
    if shares is not None:
        return -(shares * log_probabilities).sum()
    # NO_LABEL equals no class, which masks it.
    is_target = targets[..., None] == jnp.arange(log_probabilities.shape[-1])[None, None]
    return -jnp.where(is_target, log_probabilities, 0).sum()
