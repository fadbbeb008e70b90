"""BERT over packed rows. Segment ids are the one source of attention masks and positions."""

from collections.abc import Callable, Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from icsl_jax.model.dense import Dense, bert_init
from icsl_jax.model.dropout import Seed, draw_seeds, dropout
from icsl_jax.model.pooling import make_attention_mask
from icsl_jax.model.spec import Architecture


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


class Encoder(nn.Module):
    architecture: Architecture
    dropout: float = 0.0
    bfloat16: bool = False
    remat: bool = False

    @nn.compact
    def __call__(
        self, words: Float[Array, "rows*width hidden"], segments: Int[Array, "rows width"]
    ) -> list[Float[Array, "rows*width hidden"]]:
        """From the pieces' word embeddings: the first layer's input, then each layer's output."""
        size = self.architecture
        seeds = draw_seeds(self, 3 * size.num_hidden_layers + 1)
        attention_mask = make_attention_mask(segments)
        positions = jnp.where(segments > 0, jnp.tril(attention_mask, -1).sum(-1), 0)

        embed = partial(nn.Embed, features=size.hidden_size, embedding_init=bert_init)
        x = words
        if size.type_vocab_size:
            x += embed(size.type_vocab_size, name="types").embedding[:1]
        x += embed(size.max_position_embeddings, name="positions")(positions.ravel())
        x = dropout(nn.LayerNorm(size.layer_norm_eps, name="norm")(x), self.dropout, seeds[-1])

        layer = nn.remat(Layer) if self.remat else Layer
        states = [x]
        for i in range(size.num_hidden_layers):
            block = layer(size, self.dropout, self.bfloat16, name=f"layer_{i}")
            states.append(block(states[-1], attention_mask, seeds[3 * i : 3 * i + 3]))
        return states


class Layer(nn.Module):
    architecture: Architecture
    dropout: float
    bfloat16: bool

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "pieces hidden"],
        attention_mask: Bool[Array, "rows width width"],
        seeds: Sequence[Seed],
    ) -> Float[Array, "pieces hidden"]:
        size = self.architecture
        dense = partial(Dense, bfloat16=self.bfloat16)
        norm = partial(nn.LayerNorm, size.layer_norm_eps)

        attended = attend(
            dense(3 * size.hidden_size, name="qkv")(x),
            attention_mask,
            size.num_attention_heads,
            partial(dropout, rate=self.dropout, seed=seeds[0]),
            "default" if self.bfloat16 else "highest",
        )
        attended = dense(size.hidden_size, name="attention_out")(attended)
        x = norm(name="attention_norm")(x + dropout(attended, self.dropout, seeds[1]))

        wide = ACTIVATIONS[size.hidden_act](dense(size.intermediate_size, name="expand")(x))
        narrow = dense(size.hidden_size, name="contract")(wide)
        return norm(name="output_norm")(x + dropout(narrow, self.dropout, seeds[2]))


def attend(
    qkv: Float[Array, "pieces stacked"],
    attention_mask: Bool[Array, "rows width width"],
    head_count: int,
    drop: Callable[[Array], Array],
    precision: str = "highest",
) -> Float[Array, "pieces hidden"]:
    rows, width, _ = attention_mask.shape
    heads = qkv.reshape(rows, width, 3, head_count, -1)
    query, key, value = jnp.unstack(heads.transpose(2, 0, 3, 1, 4))
    product = partial(jnp.einsum, precision=precision)
    scores = product("rhqd,rhkd->rhqk", query, key) * query.shape[-1] ** -0.5
    # Padding sees padding, so no row of the softmax is empty.
    weights = nn.softmax(jnp.where(attention_mask[:, None], scores, -jnp.inf))
    attended = product("rhqk,rhkd->rhqd", drop(weights), value)
    return attended.transpose(0, 2, 1, 3).reshape(rows * width, -1)
