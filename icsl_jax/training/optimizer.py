"""AdamW and its schedule. A method's `make_optimizer` and `make_schedule` replace them."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from icsl_jax.config.keys import Settings
from icsl_jax.data.bio import OUTSIDE
from icsl_jax.model.spec import SLOT_BIAS, SLOT_KERNEL, NetworkSpec, Params, is_head

SHORTEST_TABLE = 2**16
"""Runs of up to this many steps have tables of one shape, and so one compiled step."""
TagParts = Int[np.ndarray, "tags most_parts"]
"""The numbers of each tag's parts. Rows are filled up with one that is out of range."""
MOST_PARTS = 6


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
        if train.share_tag_parts and name in (SLOT_KERNEL, SLOT_BIAS):
            return "by_parts"
        return "heads" if is_head(name) else "encoder"

    # Checkpoints store the moments under these names.
    groups = {"encoder": adamw(adam, 1.0), "heads": adamw(adam, train.head_rate_factor)}
    if train.share_tag_parts:
        by_parts = through_parts(adam, number_parts(spec.labels.tags), train.tag_parts_rate)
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


def number_parts(tags: Sequence[str]) -> TagParts:
    numbers: dict[tuple[str, str], int] = {}
    table = np.full((len(tags), MOST_PARTS), len(tags) * MOST_PARTS, np.int32)
    for row, tag in zip(table, tags, strict=True):
        for column, part in enumerate(_parts(tag).items()):
            row[column] = numbers.setdefault(part, len(numbers))
    return table


def _parts(tag: str) -> dict[str, str]:
    if tag == OUTSIDE:
        return {"tag": tag}
    prefix, _, slot = tag.partition("-")
    role, _, kind = slot.rpartition(".")
    parts = {"tag": tag, "prefix": prefix, "slot": slot, "type": kind, "prefixed": prefix + kind}
    return parts | ({"role": role} if role else {})


def through_parts(
    inner: optax.GradientTransformation, parts: TagParts, rate: float
) -> optax.GradientTransformation:
    """Let tags learn from those that share a part of their name.

    `B-toloc.city_name` has much in common with `I-toloc.city_name` and `B-fromloc.city_name`. It
    is as if each part had weights of its own and a tag's were their sum: `inner` gets the parts'
    gradients, and a tag moves with its parts. The model is the same with or without them.
    """

    def to_parts(array: Float[Array, "... tags"]) -> Float[Array, "... parts"]:
        sums = jnp.zeros((*array.shape[:-1], parts.size), array.dtype)
        each = jnp.broadcast_to(array[..., None], (*array.shape, MOST_PARTS))
        return sums.at[..., parts].add(each, mode="drop")

    def to_tags(array: Float[Array, "... parts"]) -> Float[Array, "... tags"]:
        return rate * array.at[..., parts].get(mode="fill", fill_value=0).sum(-1)

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        updates, state = inner.update(jax.tree.map(to_parts, gradients), state)
        return jax.tree.map(to_tags, updates), state

    return optax.GradientTransformation(
        lambda params: inner.init(jax.tree.map(to_parts, params)), update
    )
