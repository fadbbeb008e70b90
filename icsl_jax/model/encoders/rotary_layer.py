"""One layer of ModernBERT. modernbert.py says where its LayerNorms have gone."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from icsl_jax.model.dense import product
from icsl_jax.model.dropout import Seed, dropout
from icsl_jax.model.encoders.layer import (
    ACTIVATIONS,
    LayerParams,
    Pieces,
    attend,
    init_kernels,
    normalise,
    split_heads,
)
from icsl_jax.model.encoders.relative import Heads
from icsl_jax.model.spec import Architecture


class Reach(NamedTuple):
    """What a global or a local layer knows of positions."""

    attention_mask: Bool[Array, "rows width width"]
    cos: Float[Array, "rows 1 width half_depth"]
    sin: Float[Array, "rows 1 width half_depth"]


def reaches(
    size: Architecture,
    attention_mask: Bool[Array, "rows width width"],
    positions: Int[Array, "rows width"],
) -> list[Reach]:
    """Each layer's."""
    depth, columns = size.hidden_size // size.num_attention_heads, np.arange(positions.shape[1])

    def reach(mask: Array, theta: float) -> Reach:
        frequencies = (theta ** -(np.arange(0, depth, 2) / depth)).astype(np.float32)
        angles = positions[:, None, :, None] * frequencies[None, None, None]
        return Reach(mask, jnp.cos(angles), jnp.sin(angles))

    is_near = np.abs(columns[:, None] - columns[None]) <= size.local_attention // 2
    everywhere = reach(attention_mask, size.global_rope_theta)
    nearby = reach(attention_mask & is_near[None], size.local_rope_theta)
    period = size.global_attn_every_n_layers
    return [nearby if layer % period else everywhere for layer in range(size.num_hidden_layers)]


@partial(jax.jit, static_argnums=1)
def init_layer(key: Array, size: Architecture) -> LayerParams:
    norm = {"scale": jnp.ones(size.hidden_size)}
    kernels = init_kernels(key, size, 2 * size.intermediate_size)
    return {"attention_norm": norm, "output_norm": norm} | {
        name: {"kernel": kernel} for name, kernel in kernels.items()
    }


@partial(jax.jit, static_argnums=(0, 1))
def apply_layer(
    size: Architecture,
    rate: float,
    params: LayerParams,
    residual: Pieces,
    x: Pieces,
    reach: Reach,
    seeds: Sequence[Seed],
) -> tuple[Pieces, Pieces]:
    """The next `residual`, and the next `x`, which is that after LayerNorm.

    The residual stays float32, since a few of its features grow past 10,000.
    """

    def dense(name: str, inputs: Array) -> Float[Array, "pieces outputs"]:
        with jax.named_scope(name):
            return product(inputs.astype(x.dtype), params[name]["kernel"])

    def norm(name: str, inputs: Pieces) -> Pieces:
        return (normalise(inputs, size.layer_norm_eps) * params[name]["scale"][None]).astype(
            x.dtype
        )

    query, key, value = split_heads(dense("qkv", x), len(reach.attention_mask), size)
    heads = _rotate(query, reach), _rotate(key, reach), value
    attended = attend(heads, reach.attention_mask, partial(dropout, rate=rate, seed=seeds[0]))
    residual += dropout(dense("attention_out", attended), rate, seeds[1])
    wide, gate = jnp.split(
        dense("expand", norm("attention_norm", residual)).astype(jnp.float32), 2, -1
    )
    residual += dense(
        "contract", dropout(ACTIVATIONS[size.hidden_act](wide) * gate, rate, seeds[2])
    )
    return residual, norm("output_norm", residual)


def _rotate(heads: Heads, reach: Reach) -> Heads:
    first, second = jnp.split(heads, 2, -1)
    halves = first * reach.cos - second * reach.sin, second * reach.cos + first * reach.sin
    return jnp.concatenate(halves, -1).astype(heads.dtype)
