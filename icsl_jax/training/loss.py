"""The joint loss, as named terms. A method's `loss` replaces `default_loss`."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from icsl_jax.config.settings import Settings
from icsl_jax.data.batch import Batch
from icsl_jax.data.labels import NO_LABEL
from icsl_jax.model import crf
from icsl_jax.model.joint import Output
from icsl_jax.model.spec import Params
from icsl_jax.training.forward import Forward


class Term(NamedTuple):
    """A part of the loss: `weight * total / count`, with both added up over the whole update.

    Sums add up across devices and microbatches, however unevenly filled. Means would not.
    """

    total: ArrayLike
    count: ArrayLike  # type: ignore[assignment]
    weight: ArrayLike = 1.0


def default_loss(
    forward: Forward, params: Params, batch: Batch, key: Array, config: Settings
) -> dict[str, Term]:
    return joint_loss(forward(params, batch, key), batch, config)


def joint_loss(output: Output, batch: Batch, config: Settings) -> dict[str, Term]:
    """The terms `intent`, over labelled utterances, and `slot`, over labelled words."""
    has_intent, has_tag = batch.intents != NO_LABEL, batch.tags != NO_LABEL
    if output.multi_intent:
        targets = jnp.asarray(batch.soft_intents, jnp.float32)
        each = optax.sigmoid_binary_cross_entropy(output.intents, targets)
        intent = jnp.where(has_intent[..., None], each, 0).sum()
    else:
        intent = _cross_entropy(output.intents, batch.intents, batch.soft_intents)
    if output.transitions is None:
        slot = _cross_entropy(output.tags, batch.tags, batch.soft_tags)
    else:
        slot = crf.negative_log_likelihood(
            output.tags, output.transitions, batch.tags, batch.segments
        )
    return {
        "intent": Term(intent, has_intent.sum()),
        "slot": Term(slot, has_tag.sum(), config.train.slot_loss_weight),
    }


def _cross_entropy(
    log_probabilities: Float[Array, "rows n classes"],
    targets: Int[np.ndarray, "rows n"],
    soft_targets: Float[np.ndarray, "rows n classes"] | None,
) -> Float[Array, ""]:
    if soft_targets is not None:
        return -(soft_targets * log_probabilities).sum()
    # NO_LABEL equals no class, which masks it.
    is_target = targets[..., None] == jnp.arange(log_probabilities.shape[-1])[None, None]
    return -jnp.where(is_target, log_probabilities, 0).sum()
