"""Between the tokens of packed rows and their utterances, without mixing neighbours."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from icsl_jax.data.batch import Batch

Tokens = Float[Array, "rows*width features"]
Sequences = Float[Array, "rows*per_row features"]


def make_attention_mask(segments: Int[Array, "rows width"]) -> Bool[Array, "rows width width"]:
    """Whether two tokens are of one sequence. Padding goes with padding, so no row is empty."""
    return segments[:, :, None] == segments[:, None, :]


def members(batch: Batch) -> Bool[Array, "rows per_row width"]:
    """Each utterance's own tokens. Its context is only there for them to attend to."""
    numbers, context = jnp.arange(1, batch.starts.shape[1] + 1), batch.is_context
    segments = batch.segments if context is None else jnp.where(context, 0, batch.segments)
    return jnp.equal(segments[:, None, :], numbers[None, :, None])


def at_columns(states: Tokens, columns: Int[Array, "rows per_row"]) -> Sequences:
    by_row = states.reshape(len(columns), -1, states.shape[-1])
    return jnp.take_along_axis(by_row, columns[..., None], 1).reshape(-1, states.shape[-1])


def mean(states: Tokens, batch: Batch) -> Sequences:
    mask = members(batch)
    return _weighted(mask / jnp.maximum(mask.sum(-1, keepdims=True), 1), states)


def by_mode(states: Tokens, batch: Batch, mode: str, skipped: int = 0) -> Sequences:
    """One of `POOLING_MODES` as sentence-transformers defines it, after the `skipped` tokens."""
    if mode == "mean" and not skipped:
        return mean(states, batch)
    if mode == "cls":
        return at_columns(states, jnp.asarray(batch.starts) + skipped)
    places = (mask := members(batch)) * mask.cumsum(-1)
    mask = places > skipped
    if mode == "max":
        by_row = states.reshape(len(mask), 1, -1, states.shape[-1])
        largest = jnp.where(mask[..., None], by_row, -jnp.inf).max(2)
        return jnp.where(mask.any(-1, keepdims=True), largest, 0).reshape(-1, states.shape[-1])
    places, lengths = mask * places, jnp.maximum(mask.sum(-1, keepdims=True), 1)
    weights = {
        "mean": mask / lengths,
        "mean_sqrt_len_tokens": mask / jnp.sqrt(lengths),
        "weightedmean": places / jnp.maximum(places.sum(-1, keepdims=True), 1),
        "lasttoken": (places == skipped + lengths).astype(jnp.float32),
    }
    return _weighted(weights[mode], states)


def by_attention(states: Tokens, scores: Float[Array, "rows*width 1"], batch: Batch) -> Sequences:
    # Finite, since a place that holds no sequence has no token to attend to.
    masked = jnp.where(members(batch), scores.reshape(len(batch.ids), 1, -1), -1e30)
    return _weighted(nn.softmax(masked), states)


def _weighted(weights: Float[Array, "rows per_row width"], states: Tokens) -> Sequences:
    by_row = states.reshape(len(weights), -1, states.shape[-1])
    return jnp.matmul(weights, by_row, precision="highest").reshape(-1, states.shape[-1])


def sum_by_utterance(
    x: Float[Array, "rows width *features"], batch: Batch
) -> Float[Array, "rows per_row *features"]:
    """The sum over each utterance's tokens, without padding. An empty place gets 0."""
    weights = members(batch).astype(jnp.float32)
    return jnp.einsum("ruw,rw...->ru...", weights, x, precision="highest")


def mean_by_utterance(
    x: Float[Array, "rows width *features"], batch: Batch
) -> Float[Array, "rows per_row *features"]:
    """The mean over each utterance's tokens, without padding. An empty place gets 0."""
    return sum_by_utterance(x, batch) / jnp.maximum(sum_by_utterance(jnp.ones_like(x), batch), 1)


def to_pieces(
    x: Float[Array, "rows per_row *features"], batch: Batch
) -> Float[Array, "rows width *features"]:
    """For each token, its own utterance's value. Padding gets 0."""
    weights = members(batch).astype(jnp.float32)
    return jnp.einsum("ruw,ru...->rw...", weights, x, precision="highest")
