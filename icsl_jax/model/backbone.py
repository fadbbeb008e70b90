"""All of the network below the heads: the encoder and its pooling, or a recurrent baseline."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from icsl_jax.model import pooling
from icsl_jax.model.dense import Dense
from icsl_jax.model.encoders.transformer import Encoder
from icsl_jax.model.heads import Encoded
from icsl_jax.model.recurrent import IntentGating, MixedBlstm
from icsl_jax.model.spec import NetworkSpec


class Backbone(nn.Module):
    spec: NetworkSpec
    dropout: float = 0.0
    bfloat16: bool = False
    remat: bool = False

    @nn.compact
    def __call__(self, words: Float[Array, "rows width hidden"], batch: Any) -> Encoded:
        size, system = self.spec.architecture, self.spec.system
        x, layers = words.reshape(-1, words.shape[-1]), []
        if system == "intent_gating":
            pooled, states = IntentGating(size, self.dropout, name="encoder")(x, batch)
        elif system == "frozen_blstm":
            encoder = Encoder(size, 0.0, self.bfloat16, self.remat, name="encoder")
            layers = encoder(x, batch.segments)
            pooled, states = MixedBlstm(self.dropout, name="recurrent")(layers, batch)
        else:
            encoder = Encoder(size, self.dropout, self.bfloat16, self.remat, name="encoder")
            layers = encoder(x, batch.segments)
            pooled, states = self._pool(layers[-1], batch), layers[-1]
        return jax.tree.map(
            lambda flat: flat.reshape(len(words), -1, flat.shape[-1]),
            Encoded(pooled, states, tuple(layers)),
        )

    @nn.nowrap
    def _pool(self, states: pooling.Pieces, batch: Any) -> pooling.Sequences:
        if self.spec.pooling == "mean":
            return pooling.mean(states, batch)
        firsts = pooling.at_columns(states, batch.starts)
        return jnp.tanh(Dense(states.shape[-1], name="pooler")(firsts))
