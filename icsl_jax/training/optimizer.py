"""AdamW. A method's `make_optimizer` replaces `default_optimizer`."""

from typing import Any

import jax.numpy as jnp
import optax

from icsl_jax.config.settings import Settings
from icsl_jax.model.spec import NetworkSpec, Params, is_head
from icsl_jax.training.tag_parts import SLOT_HEAD, number_parts, through_parts


def default_optimizer(
    schedule: optax.Schedule, spec: NetworkSpec, config: Settings
) -> optax.GradientTransformation:
    """The encoder learns at the schedule's rate, and the heads at a multiple of it."""
    train = config.train
    adam = optax.scale_by_adam(eps=train.adam_epsilon)
    if not train.adam_bias_correction:
        adam = _without_bias_correction(adam)

    def adamw(direction: Any, factor: float) -> optax.GradientTransformation:
        return optax.chain(
            direction,
            optax.add_decayed_weights(train.weight_decay, decay_mask),
            optax.scale_by_learning_rate(lambda count: factor * schedule(count)),
        )

    def group_of(name: str) -> str:
        if train.share_tag_parts and name in SLOT_HEAD:
            return "by_parts"
        return "heads" if is_head(name) else "encoder"

    # Checkpoints store the moments under these names.
    groups = {"encoder": adamw(adam, 1.0), "heads": adamw(adam, train.head_rate_factor)}
    if train.share_tag_parts:
        by_parts = through_parts(adam, number_parts(spec.labels.tags))
        groups["by_parts"] = adamw(by_parts, train.head_rate_factor)
    return optax.partition(groups, lambda params: {name: group_of(name) for name in params})


def decay_mask(params: Params) -> dict[str, bool]:
    """Weight decay skips every bias and LayerNorm."""
    return {name: name.endswith((".kernel", ".embedding")) for name in params}


def _without_bias_correction(adam: optax.GradientTransformation) -> optax.GradientTransformation:
    def update(gradients: Any, state: Any, params: Any = None) -> Any:
        # Adam divides by 1 - beta ** count, which a large count makes exactly 1.
        return adam.update(gradients, state._replace(count=jnp.int32(2**30)), params)

    return optax.GradientTransformation(adam.init, update)
