"""From the pieces of packed rows to one vector for each sequence."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from icsl_jax.batch import Batch

Pieces = Float[Array, "rows*width features"]
Sequences = Float[Array, "rows*per_row features"]


def members(batch: Batch) -> Bool[Array, "rows per_row width"]:
    numbers = jnp.arange(1, batch.starts.shape[1] + 1)
    return jnp.equal(batch.segments[:, None, :], numbers[None, :, None])


def at_columns(states: Pieces, columns: Int[Array, "rows per_row"]) -> Sequences:
    by_row = states.reshape(len(columns), -1, states.shape[-1])
    return jnp.take_along_axis(by_row, columns[..., None], 1).reshape(-1, states.shape[-1])


def mean(states: Pieces, batch: Batch) -> Sequences:
    mask = members(batch)
    return _weighted(mask / jnp.maximum(mask.sum(-1, keepdims=True), 1), states)


def by_attention(states: Pieces, scores: Float[Array, "rows*width 1"], batch: Batch) -> Sequences:
    # Finite, since a place that holds no sequence has no piece to attend to.
    masked = jnp.where(members(batch), scores.reshape(len(batch.ids), 1, -1), -1e30)
    return _weighted(nn.softmax(masked), states)


def _weighted(weights: Float[Array, "rows per_row width"], states: Pieces) -> Sequences:
    by_row = states.reshape(len(weights), -1, states.shape[-1])
    return jnp.matmul(weights, by_row, precision="highest").reshape(-1, states.shape[-1])
