"""One layer of BERT. In bfloat16, its sums, softmax and LayerNorm still compute in float32."""

from collections.abc import Callable, Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from icsl_jax.model.dense import bert_init, product
from icsl_jax.model.dropout import Seed, dropout
from icsl_jax.model.encoders.relative import Heads, disentangled_scores
from icsl_jax.model.spec import Architecture

LayerParams = dict[str, dict[str, Array]]
Pieces = Float[Array, "pieces hidden"]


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


def init_kernels(key: Array, size: Architecture, expanded: int) -> dict[str, Array]:
    hidden = size.hidden_size
    shapes = {
        "qkv": (hidden, 3 * hidden),
        "attention_out": (hidden, hidden),
        "expand": (hidden, expanded),
        "contract": (size.intermediate_size, hidden),
    }
    keys = jax.random.split(key, len(shapes))
    return {name: bert_init(own, shapes[name]) for name, own in zip(shapes, keys, strict=True)}


@partial(jax.jit, static_argnums=1)
def init_layer(key: Array, size: Architecture) -> LayerParams:
    norm = {"scale": jnp.ones(size.hidden_size), "bias": jnp.zeros(size.hidden_size)}
    return {"attention_norm": norm, "output_norm": norm} | {
        name: {"kernel": kernel, "bias": jnp.zeros(kernel.shape[1])}
        for name, kernel in init_kernels(key, size, size.intermediate_size).items()
    }


# Under `jit`, all the layers share one trace and one derivative of it.
@partial(jax.jit, static_argnums=(0, 1))
def apply_layer(
    size: Architecture,
    rate: float,
    params: LayerParams,
    x: Pieces,
    attention_mask: Bool[Array, "rows width width"],
    seeds: Sequence[Seed],
    bias: Float[Array, "1 heads width width"] | None = None,
    distances: Float[Array, "2*width+1 hidden"] | None = None,
) -> Pieces:
    """The output has the type of `x`, as do the activations on the way.

    `bias` is MPNet's and `distances` are DeBERTa's, from relative.py.
    """
    by_piece = _for_each_piece(params, x)

    def dense(name: str, inputs: Array) -> Float[Array, "pieces outputs"]:
        with jax.named_scope(name):
            outputs = product(inputs.astype(x.dtype), params[name]["kernel"])
            return (outputs + by_piece[name]["bias"]).astype(x.dtype)

    def add_and_norm(name: str, residual: Pieces, change: Pieces, seed: Seed) -> Pieces:
        total = (residual + dropout(change, rate, seed)).astype(jnp.float32)
        normalised = normalise(total, size.layer_norm_eps)
        return (normalised * by_piece[name]["scale"] + by_piece[name]["bias"]).astype(x.dtype)

    heads = split_heads(dense("qkv", x), len(attention_mask), size)
    if distances is not None:
        distances = dense("qkv", dropout(distances, rate, None if seeds[0] is None else ~seeds[0]))
    attended = attend(
        heads, attention_mask, partial(dropout, rate=rate, seed=seeds[0]), bias, distances
    )
    mixed = add_and_norm("attention_norm", x, dense("attention_out", attended), seeds[1])
    wide = ACTIVATIONS[size.hidden_act](dense("expand", mixed).astype(jnp.float32))
    return add_and_norm("output_norm", mixed, dense("contract", wide), seeds[2])


def split_heads(
    qkv: Float[Array, "pieces stacked"], rows: int, size: Architecture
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
) -> Pieces:
    (rows, width, _), (query, key, value) = attention_mask.shape, heads
    # A GPU would otherwise round float32 to TensorFloat-32.
    einsum = partial(jnp.einsum, precision="highest" if query.dtype == jnp.float32 else "default")
    scores = einsum("rhqd,rhkd->rhqk", query, key).astype(jnp.float32)
    if distances is not None:
        scores = (scores + disentangled_scores(query, key, distances, einsum)) * 3**-0.5
    scores *= query.shape[-1] ** -0.5
    if bias is not None:
        scores += bias
    # Padding sees padding, so no row of the softmax is empty.
    weights = nn.softmax(jnp.where(attention_mask[:, None], scores, -jnp.inf))
    attended = einsum("rhqk,rhkd->rhqd", drop(weights).astype(value.dtype), value)
    return attended.transpose(0, 2, 1, 3).reshape(rows * width, -1)


def normalise(x: Pieces, epsilon: float) -> Pieces:
    # The variance around the mean is one GPU kernel, where the "fast" form takes three.
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + epsilon)


def _for_each_piece(params: LayerParams, x: Pieces) -> LayerParams:
    """The biases and scales, with an axis for the pieces."""
    vectors = {
        name: {part: array[None] for part, array in own.items() if part != "kernel"}
        for name, own in params.items()
    }
    if x.dtype == jnp.float32:
        return vectors
    narrow = {name: vectors[name] for name in vectors.keys() - {"qkv", "expand"}}
    return vectors | _repeat(narrow, len(x))


# The gradient of each is a sum over the pieces. Taken together, the sums are one GPU kernel.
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
