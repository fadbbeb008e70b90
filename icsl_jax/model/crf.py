"""A linear-chain CRF's likelihood over packed rows. inference/viterbi.py decodes it.

`transitions[i, j]` scores tag `j` after tag `i`. Its last row and column stand for the edge of a
sequence, so they score the first and the last tag.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from icsl_jax.data.labels import NO_LABEL


def negative_log_likelihood(
    scores: Float[Array, "rows width tags"],
    transitions: Float[Array, "tags+1 tags+1"],
    tags: Int[np.ndarray, "rows width"],
    segments: Int[np.ndarray, "rows width"],
) -> Float[Array, ""]:
    """Summed over sequences. A chain runs over one segment's labelled tokens alone."""
    rows, width, edge = scores.shape
    is_word = tags != NO_LABEL
    linked = (segments[:, :, None] == segments[:, None, :]) & is_word[:, None, :]
    before = jnp.where(jnp.tril(linked, -1), jnp.arange(width)[None, None], -1).max(-1)
    is_first, is_last = before < 0, is_word & ~jnp.triu(linked, 1).any(-1)

    previous = jnp.where(is_first, edge, jnp.take_along_axis(jnp.asarray(tags), before, 1))
    emitted = jnp.take_along_axis(scores, jnp.asarray(tags)[..., None], -1)[..., 0]
    along_gold = emitted + transitions[previous, tags] + is_last * transitions[tags, edge]

    shift = jax.lax.stop_gradient(transitions.max())
    weights = jnp.exp(transitions[:edge, :edge] - shift)

    def advance(alpha: Array, column: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        column_scores, word, first = column
        # A log-sum-exp over the previous tag, as one matrix product.
        top = jax.lax.stop_gradient(alpha.max(-1, keepdims=True))
        moved = (
            jnp.log(jnp.matmul(jnp.exp(alpha - top), weights, precision="highest")) + top + shift
        )
        reached = jnp.where(first[:, None], transitions[None, edge, :edge], moved) + column_scores
        alpha = jnp.where(word[:, None], reached, alpha)
        return alpha, alpha

    _, alphas = jax.lax.scan(
        advance, jnp.zeros((rows, edge)), (scores.swapaxes(0, 1), is_word.T, is_first.T)
    )
    over_all_paths = jax.nn.logsumexp(alphas + transitions[None, None, :edge, edge], -1).T
    return jnp.where(is_last, over_all_paths, 0).sum() - jnp.where(is_word, along_gold, 0).sum()
