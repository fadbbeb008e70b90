"""Attention by the distance between two pieces, as MPNet and DeBERTa have it.

An utterance's pieces lie side by side, so in a packed row their distance is that of their columns.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from icsl_jax.model.encoders import deberta, mpnet
from icsl_jax.model.spec import Architecture

Heads = Float[Array, "rows heads width depth"]


def distance_bias(
    table: Float[Array, "buckets heads"], width: int
) -> Float[Array, "1 heads width width"]:
    """What MPNet adds to every layer's scores."""
    by_distance = table[mpnet.buckets(np.arange(1 - width, width + 1))].T
    return _by_pair(
        jnp.broadcast_to(by_distance[None, :, None], (1, table.shape[1], width, 2 * width))
    )


def distance_embeddings(
    table: Float[Array, "buckets hidden"], width: int, size: Architecture
) -> Float[Array, "2*width+1 hidden"]:
    """DeBERTa's, for a query's position less the key's, from `-width` to `width`."""
    return table[deberta.buckets(np.arange(-width, width + 1), size)]


def disentangled_scores(
    query: Heads, key: Heads, qkv: Float[Array, "2*width+1 stacked"], einsum: Callable[..., Array]
) -> Float[Array, "rows heads width width"]:
    """Each query against the distance's key, and each key against the distance's query."""
    _, heads, _, depth = query.shape
    queries, keys, _ = jnp.unstack(qkv.reshape(len(qkv), 3, heads, depth), axis=1)
    from_queries = einsum("rhqd,nhd->rhqn", query, keys[-2::-1]).astype(jnp.float32)
    from_keys = einsum("rhkd,nhd->rhkn", key, queries[1:]).astype(jnp.float32)
    return _by_pair(from_queries) + _by_pair(from_keys).swapaxes(-1, -2)


def _by_pair(x: Float[Array, "*lead width 2*width"]) -> Float[Array, "*lead width width"]:
    """`x[i, j - i + width - 1]` at `[i, j]`. A gather would have a slow scatter as its gradient."""
    *lead, width, _ = x.shape
    flat = x.reshape(*lead, -1)[..., width - 1 : -1]
    return flat.reshape(*lead, width, 2 * width - 1)[..., :width]
