"""A sentence-transformers model's own pooling, and the layers that follow it."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from icsl_jax.model.dense import Dense
from icsl_jax.model.encoders.layer import ACTIVATIONS
from icsl_jax.model.pooling import Sequences, Tokens, by_mode
from icsl_jax.model.spec import SENTENCE_NORM_EPSILON, SentenceModules


class SentencePooler(nn.Module):
    modules: SentenceModules

    @nn.compact
    def __call__(self, states: Tokens, batch: Any) -> Sequences:
        modes, steps, skipped = self.modules.modes, self.modules.steps, self.modules.skipped
        x = jnp.hstack([by_mode(states, batch, mode, skipped) for mode in modes])
        for number, (kind, size) in enumerate(steps):
            if kind == "dense":
                x = Dense(size, name=f"step_{number}")(x)
            elif kind == "layer_norm":
                x = nn.LayerNorm(SENTENCE_NORM_EPSILON, name=f"step_{number}")(x)
            elif kind == "normalize":
                x *= jax.lax.rsqrt(jnp.square(x).sum(-1, keepdims=True) + 1e-12)
            else:
                x = jnp.tanh(x) if kind == "tanh" else ACTIVATIONS[kind](x)
        return x
