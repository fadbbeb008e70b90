"""Letting tags learn from the tags that share a part of their name.

`B-toloc.city_name` has much in common with `I-toloc.city_name`, `B-fromloc.city_name` and
`B-toloc.state_name`. It is as if each part had weights of its own and a tag's were their sum. Only
the optimiser knows of the parts, so the model is the same with or without them.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from icsl_jax.data.bio import OUTSIDE

TagParts = Int[np.ndarray, "tags most_parts"]
"""The numbers of each tag's parts. Rows are filled up with one that is out of range."""
SLOT_HEAD = ("slot_head.kernel", "slot_head.bias")
MOST_PARTS = 6
RATE_FACTOR = 0.5
"""Several parts move a tag at once, so each moves more slowly."""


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
    inner: optax.GradientTransformation, parts: TagParts
) -> optax.GradientTransformation:
    """Give `inner` the parts' gradients, and move each tag by what it makes of its parts."""

    def to_parts(array: Float[Array, "... tags"]) -> Float[Array, "... parts"]:
        sums = jnp.zeros((*array.shape[:-1], parts.size), array.dtype)
        each = jnp.broadcast_to(array[..., None], (*array.shape, MOST_PARTS))
        return sums.at[..., parts].add(each, mode="drop")

    def to_tags(array: Float[Array, "... parts"]) -> Float[Array, "... tags"]:
        return RATE_FACTOR * array.at[..., parts].get(mode="fill", fill_value=0).sum(-1)

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        updates, state = inner.update(jax.tree.map(to_parts, gradients), state)
        return jax.tree.map(to_tags, updates), state

    return optax.GradientTransformation(
        lambda params: inner.init(jax.tree.map(to_parts, params)), update
    )
