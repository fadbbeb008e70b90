"""The two recurrent reference systems, over packed rows. docs/results.md describes them."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from icsl_jax.model import pooling
from icsl_jax.model.dense import Dense, bert_init
from icsl_jax.model.dropout import draw_seeds, dropout
from icsl_jax.model.encoders.layer import attend, split_heads
from icsl_jax.model.pooling import Sequences, Tokens
from icsl_jax.model.spec import Architecture

GATING_UNITS, BLSTM_UNITS = 128, 200
LETTER_FEATURES, LETTER_KERNELS = 32, (2, 3, 4)


class Blstm(nn.Module):
    """An LSTM in each direction. Both start afresh at each sequence of a row."""

    units: int

    @nn.compact
    def __call__(self, x: Tokens, segments: Int[Array, "rows width"]) -> Tokens:
        rows, width = segments.shape
        kernel = self.param("kernel", bert_init, (self.units, 8 * self.units))
        kernels = kernel.reshape(self.units, 2, -1).swapaxes(0, 1)
        # Time first, then direction. The second direction runs over the reversed row.
        projected = Dense(8 * self.units, name="inputs")(x)
        ahead, back = jnp.unstack(projected.reshape(rows, width, 2, -1), axis=2)
        inputs = jnp.stack([ahead, back[:, ::-1]]).transpose(2, 0, 1, 3)
        numbers = jnp.stack([segments, segments[:, ::-1]]).transpose(2, 0, 1)
        goes_on = (numbers == jnp.roll(numbers, 1, axis=0))[..., None]

        def advance(carried: Any, column: Any) -> tuple[Any, Array]:
            hidden, cell = (jnp.where(column[1], each, 0) for each in carried)
            gates = column[0] + jnp.matmul(hidden, kernels, precision="highest")
            write, forget, read, content = jnp.split(gates, 4, axis=-1)
            cell = nn.sigmoid(forget + 1) * cell + nn.sigmoid(write) * jnp.tanh(content)
            hidden = nn.sigmoid(read) * jnp.tanh(cell)
            return (hidden, cell), hidden

        zeros = jnp.zeros((2, rows, self.units))
        _, states = jax.lax.scan(advance, (zeros, zeros), (inputs, goes_on))
        joined = jnp.concatenate([states[:, 0], states[::-1, 1]], axis=-1)
        return joined.swapaxes(0, 1).reshape(rows * width, -1)


class IntentGating(nn.Module):
    """Li et al. 2018: a self-attentive BiLSTM whose intent vector gates the slot features."""

    architecture: Architecture
    dropout: float

    @nn.compact
    def __call__(self, words: Tokens, batch: Any) -> tuple[Sequences, Tokens]:
        size, seeds = self.architecture, draw_seeds(self, 2)
        attention_mask = pooling.make_attention_mask(batch.segments)

        def self_attention(x: Tokens, name: str) -> Tokens:
            qkv = Dense(3 * GATING_UNITS, name=name)(x)
            heads = split_heads(qkv, len(attention_mask), size)
            return attend(heads, attention_mask, drop=lambda weights: weights)

        spellings = batch.spellings.reshape(len(words), -1).astype(jnp.int32)
        letters = nn.Embed(256, LETTER_FEATURES, name="letters")(spellings)
        convolve = partial(nn.Conv, size.hidden_size, precision="highest")
        shapes = [
            nn.relu(convolve((n,), name=f"letters_{n}")(letters)).max(1) for n in LETTER_KERNELS
        ]
        spelt = Dense(size.hidden_size, name="spelling")(jnp.concatenate(shapes, -1))
        x = dropout(jnp.concatenate([words, spelt], -1), self.dropout, seeds[0])

        x = jnp.concatenate([x, self_attention(x, "word_attention")], -1)
        x = Blstm(GATING_UNITS, name="blstm")(x, batch.segments)
        states = dropout(x, self.dropout, seeds[1])
        keys = jnp.tanh(Dense(GATING_UNITS, name="intent_keys")(states))
        intent = pooling.by_attention(states, Dense(1, name="intent_query")(keys), batch)

        own_intent = pooling.at_columns(intent, jnp.maximum(batch.segments - 1, 0))
        context = jnp.concatenate([self_attention(states, "state_attention"), own_intent], -1)
        hidden = nn.relu(Dense(GATING_UNITS, name="gate_hidden")(context))
        return intent, states * nn.sigmoid(Dense(2 * GATING_UNITS, name="gate")(hidden))


class MixedBlstm(nn.Module):
    """Siddhant et al. 2019, with a scalar mix of a frozen transformer's layers in place of ELMo."""

    dropout: float

    @nn.compact
    def __call__(self, layers: list[Tokens], batch: Any) -> tuple[Sequences, Tokens]:
        seeds = draw_seeds(self, 2)
        names = ["embeddings", *(f"layer_{i}" for i in range(len(layers) - 1))]
        mix = [self.param(f"{name}_bias", nn.initializers.zeros, (1,)) for name in names]
        weights = nn.softmax(jnp.concatenate(mix))
        mixed = jnp.einsum("l,lpf->pf", weights, jnp.stack(layers), precision="highest")
        scale = self.param("scale", nn.initializers.ones, (1, 1))
        x = dropout(scale * mixed, self.dropout, seeds[0])

        x = Blstm(BLSTM_UNITS, name="shared")(x, batch.segments)
        shared = dropout(x, self.dropout, seeds[1])
        ahead, back = jnp.split(Blstm(BLSTM_UNITS, name="intent")(shared, batch.segments), 2, -1)
        lasts = batch.starts + jnp.maximum(pooling.members(batch).sum(-1) - 1, 0)
        ends = [pooling.at_columns(ahead, lasts), pooling.at_columns(back, batch.starts)]
        return jnp.concatenate(ends, -1), Blstm(BLSTM_UNITS, name="slots")(shared, batch.segments)
