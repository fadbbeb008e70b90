"""One transformer layer, BERT's or ModernBERT's. transformer.py tells it of positions.

In bfloat16, its sums, softmax and LayerNorm still compute in float32.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from icsl_jax.model.dense import bert_init, product
from icsl_jax.model.dropout import Seed, dropout
from icsl_jax.model.pooling import Tokens
from icsl_jax.model.spec import Architecture

LayerParams = dict[str, dict[str, Array]]
Heads = Float[Array, "rows heads width depth"]


class Rotary(NamedTuple):
    """What a global or a local layer of ModernBERT knows of positions."""

    attention_mask: Bool[Array, "rows width width"]
    cos: Float[Array, "rows 1 width half_depth"]
    sin: Float[Array, "rows 1 width half_depth"]


def _gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    # The exact form. JAX's own goes through erfc, which costs several times as much on a CPU.
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": _gelu,
    "gelu_new": nn.gelu,
    "gelu_pytorch_tanh": nn.gelu,
    "relu": nn.relu,
    "silu": nn.silu,
    "swish": nn.silu,
}


@partial(jax.jit, static_argnums=1)
def init_layer(key: Array, size: Architecture) -> LayerParams:
    hidden, wide = size.hidden_size, size.intermediate_size
    is_modern = size.family == "modernbert"  # It has a gate beside `expand`, and no biases.
    shapes = {
        "qkv": (hidden, 3 * hidden),
        "attention_out": (hidden, hidden),
        "expand": (hidden, 2 * wide if is_modern else wide),
        "contract": (wide, hidden),
    }
    params = {name: {"scale": jnp.ones(hidden)} for name in ("attention_norm", "output_norm")}
    for name, own_key in zip(shapes, jax.random.split(key, len(shapes)), strict=True):
        params[name] = {"kernel": bert_init(own_key, shapes[name])}
    if not is_modern:
        for name, part in params.items():
            part["bias"] = jnp.zeros(shapes[name][1] if name in shapes else hidden)
    return params


# Under `jit`, all the layers share one trace and one derivative of it.
@partial(jax.jit, static_argnums=(0, 1))
def apply_layer(
    size: Architecture,
    rate: float,
    params: LayerParams,
    x: Tokens,
    attention_mask: Bool[Array, "rows width width"],
    seeds: Sequence[Seed],
    bias: Float[Array, "1 heads width width"] | None = None,
    distances: Float[Array, "2*width+1 hidden"] | None = None,
) -> Tokens:
    """BERT's. The output has the type of `x`, as do the activations on the way.

    `bias` is MPNet's and `distances` are DeBERTa's.
    """
    by_token = _for_each_token(params, x)

    def dense(name: str, inputs: Array) -> Float[Array, "tokens outputs"]:
        with jax.named_scope(name):
            outputs = product(inputs.astype(x.dtype), params[name]["kernel"])
            return (outputs + by_token[name]["bias"]).astype(x.dtype)

    def add_and_norm(name: str, residual: Tokens, change: Tokens, seed: Seed) -> Tokens:
        total = (residual + dropout(change, rate, seed)).astype(jnp.float32)
        normalised = _normalise(total, size.layer_norm_eps)
        return (normalised * by_token[name]["scale"] + by_token[name]["bias"]).astype(x.dtype)

    heads = split_heads(dense("qkv", x), len(attention_mask), size)
    if distances is not None:
        distances = dense("qkv", dropout(distances, rate, None if seeds[0] is None else ~seeds[0]))
    attended = attend(
        heads, attention_mask, partial(dropout, rate=rate, seed=seeds[0]), bias, distances
    )
    mixed = add_and_norm("attention_norm", x, dense("attention_out", attended), seeds[1])
    wide = ACTIVATIONS[size.hidden_act](dense("expand", mixed).astype(jnp.float32))
    return add_and_norm("output_norm", mixed, dense("contract", wide), seeds[2])


@partial(jax.jit, static_argnums=(0, 1))
def apply_rotary_layer(
    size: Architecture,
    rate: float,
    params: LayerParams,
    residual: Tokens,
    x: Tokens,
    rotary: Rotary,
    seeds: Sequence[Seed],
) -> tuple[Tokens, Tokens]:
    """ModernBERT's. It gives the next `residual`, and the next `x`, which is that after LayerNorm.

    modernbert.py says why. The residual stays float32, since a few of its features pass 10,000.
    """

    def dense(name: str, inputs: Array) -> Float[Array, "tokens outputs"]:
        with jax.named_scope(name):
            return product(inputs.astype(x.dtype), params[name]["kernel"])

    def rotate(heads: Heads) -> Heads:
        first, second = jnp.split(heads, 2, -1)
        halves = first * rotary.cos - second * rotary.sin, second * rotary.cos + first * rotary.sin
        return jnp.concatenate(halves, -1).astype(heads.dtype)

    query, key, value = split_heads(dense("qkv", x), len(rotary.attention_mask), size)
    heads = rotate(query), rotate(key), value
    attended = attend(heads, rotary.attention_mask, partial(dropout, rate=rate, seed=seeds[0]))
    residual += dropout(dense("attention_out", attended), rate, seeds[1])
    expanded = dense("expand", scaled_norm(size, params["attention_norm"], residual))
    wide, gate = jnp.split(expanded.astype(jnp.float32), 2, -1)
    gated = ACTIVATIONS[size.hidden_act](wide) * gate
    residual += dense("contract", dropout(gated, rate, seeds[2]))
    return residual, scaled_norm(size, params["output_norm"], residual).astype(x.dtype)


def scaled_norm(size: Architecture, params: dict[str, Array], x: Tokens) -> Tokens:
    """ModernBERT's LayerNorm, which has no bias."""
    return _normalise(x, size.layer_norm_eps) * params["scale"][None]


def split_heads(
    qkv: Float[Array, "tokens stacked"], rows: int, size: Architecture
) -> tuple[Heads, ...]:
    """The queries, keys and values."""
    heads = qkv.reshape(rows, len(qkv) // rows, 3, size.num_attention_heads, -1)
    return jnp.unstack(heads.transpose(2, 0, 3, 1, 4))


def attend(
    heads: Sequence[Heads],
    attention_mask: Bool[Array, "rows width width"],
    drop: Callable[[Array], Array],
    bias: Float[Array, "1 heads width width"] | None = None,
    distances: Float[Array, "2*width+1 stacked"] | None = None,
) -> Tokens:
    (rows, width, _), (query, key, value) = attention_mask.shape, heads
    # A GPU would otherwise round float32 to TensorFloat-32.
    einsum = partial(jnp.einsum, precision="highest" if query.dtype == jnp.float32 else "default")
    scores = einsum("rhqd,rhkd->rhqk", query, key).astype(jnp.float32)
    if distances is not None:
        scores = (scores + _disentangled_scores(query, key, distances, einsum)) * 3**-0.5
    scores *= query.shape[-1] ** -0.5
    if bias is not None:
        scores += bias
    # Padding sees padding, so no row of the softmax is empty.
    weights = nn.softmax(jnp.where(attention_mask[:, None], scores, -jnp.inf))
    attended = einsum("rhqk,rhkd->rhqd", drop(weights).astype(value.dtype), value)
    return attended.transpose(0, 2, 1, 3).reshape(rows * width, -1)


def _disentangled_scores(
    query: Heads, key: Heads, qkv: Float[Array, "2*width+1 stacked"], einsum: Callable[..., Array]
) -> Float[Array, "rows heads width width"]:
    """DeBERTa's: each query against the distance's key, and each key against its query."""
    _, heads, _, depth = query.shape
    queries, keys, _ = jnp.unstack(qkv.reshape(len(qkv), 3, heads, depth), axis=1)
    from_queries = einsum("rhqd,nhd->rhqn", query, keys[-2::-1]).astype(jnp.float32)
    from_keys = einsum("rhkd,nhd->rhkn", key, queries[1:]).astype(jnp.float32)
    return by_pair(from_queries) + by_pair(from_keys).swapaxes(-1, -2)


def by_pair(x: Float[Array, "*lead width 2*width"]) -> Float[Array, "*lead width width"]:
    """`x[i, j - i + width - 1]` at `[i, j]`. A gather would have a slow scatter as its gradient."""
    *lead, width, _ = x.shape
    flat = x.reshape(*lead, -1)[..., width - 1 : -1]
    return flat.reshape(*lead, width, 2 * width - 1)[..., :width]


def _normalise(x: Tokens, epsilon: float) -> Tokens:
    # The variance around the mean is one GPU kernel, where the "fast" form takes three.
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + epsilon)


def _for_each_token(params: LayerParams, x: Tokens) -> LayerParams:
    """The biases and scales, with an axis for the tokens."""
    vectors = {
        name: {part: array[None] for part, array in own.items() if part != "kernel"}
        for name, own in params.items()
    }
    if x.dtype == jnp.float32:
        return vectors
    narrow = {name: vectors[name] for name in vectors.keys() - {"qkv", "expand"}}
    return vectors | _repeat(narrow, len(x))


# The gradient of each is a sum over the tokens. Taken together, the sums are one GPU kernel.
@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _repeat(rows: LayerParams, count: int) -> LayerParams:
    return jax.tree.map(lambda row: jnp.broadcast_to(row, (count, row.shape[1])), rows)


def _sum_rows(count: int, saved: None, gradients: LayerParams) -> tuple[LayerParams]:
    zeros = jax.tree.map(lambda _: jnp.float32(0), gradients)
    sums = jax.lax.platform_dependent(
        gradients,
        cpu=partial(jax.tree.map, lambda each: each.sum(0)),
        default=lambda together: jax.lax.reduce(
            together, zeros, partial(jax.tree.map, jnp.add), [0]
        ),
    )
    return (jax.tree.map(lambda total: total[None], sums),)


_repeat.defvjp(lambda rows, count: (_repeat(rows, count), None), _sum_rows)
