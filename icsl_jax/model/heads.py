"""The built-in heads, and what any heads are given."""

import math
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from icsl_jax.data.batch import Batch
from icsl_jax.model.dense import Dense, bert_init, product
from icsl_jax.model.dropout import draw_seeds, dropout
from icsl_jax.model.pooling import sum_by_utterance
from icsl_jax.model.spec import DEFAULT_SCALES, HeadScales


class Encoded(NamedTuple):
    pooled: Float[Array, "rows per_row pooled"]
    """A vector for each utterance, as `model.pooling` says."""
    states: Float[Array, "rows width features"]
    """A vector for each token: the last layer's output."""
    layers: tuple[Float[Array, "rows width hidden"], ...]
    """The transformer's input, and then each of its layers' output."""
    texts: Float[Array, "texts pooled"] | None = None
    """The same as `pooled`, for each text of a method's `make_texts`."""


class Cosine(nn.Module):
    """A multiple of the cosine between the input and a vector for each class."""

    features: int
    scale: float

    @nn.compact
    def __call__(self, x: Float[Array, "n inputs"]) -> Float[Array, "n outputs"]:
        directions = self.param("directions", bert_init, (x.shape[-1], self.features))
        return self.scale * product(_unit(x, axis=1), _unit(directions, axis=0))


class TokenCosine(nn.Module):
    """Scores each intent by the tokens nearest to its vector, so that several can be at their best.

    The scores for each size of set come last.
    """

    intents: int
    sizes: int
    scales: HeadScales

    @nn.compact
    def __call__(self, encoded: Encoded, batch: Batch) -> Float[Array, "rows per_row outputs"]:
        rows, width, hidden = encoded.states.shape
        _, scale, sharpness, threshold, damping = self.scales
        directions = self.param("directions", bert_init, (hidden, self.intents))
        offsets = self.param("offsets", nn.initializers.zeros, (self.intents,))
        states = _unit(encoded.states.reshape(-1, hidden), axis=1)
        cosines = product(states, _unit(directions, axis=0)).reshape(rows, width, -1)
        # Cosines are bounded, so this log-sum-exp needs no maximum taken off, and is one product.
        sums = sum_by_utterance(jnp.exp(sharpness * cosines), batch)
        nearest = jnp.log(jnp.maximum(sums, math.exp(-sharpness))) / sharpness
        logits = scale * (nearest - threshold) + offsets[None, None]
        if not self.sizes:
            return logits
        pooled = damping * encoded.pooled.reshape(-1, encoded.pooled.shape[-1])
        sizes = Dense(self.sizes, name="sizes")(pooled).reshape(rows, -1, self.sizes)
        return jnp.concatenate([logits, sizes], axis=-1)


def _unit(x: Array, axis: int) -> Array:
    # A place that holds no utterance is all zeros.
    return x * jax.lax.rsqrt((x * x).sum(axis, keepdims=True) + 1e-12)


class Heads(nn.Module):
    """Dropout and a dense layer for the intent, and the same for each token's tag."""

    num_intents: int
    num_tags: int
    dropout: float = 0.0
    intent_head: str = "linear"
    num_sizes: int = 0
    """How many of the intents' outputs are for the sizes of sets."""
    scales: HeadScales = DEFAULT_SCALES

    @nn.compact
    def __call__(
        self, encoded: Encoded, batch: Batch
    ) -> tuple[Float[Array, "rows per_row intents"], Float[Array, "rows width tags"]]:
        seeds = draw_seeds(self, 2)

        def logits(x: Array, layer: nn.Module, seed: Array | None) -> Array:
            flat = dropout(x.reshape(-1, x.shape[-1]), self.dropout, seed)
            return layer(flat).reshape(*x.shape[:2], -1)

        if self.intent_head == "token_cosine":
            counts = self.num_intents - self.num_sizes, self.num_sizes
            intents = TokenCosine(*counts, self.scales, name="intent_head")(encoded, batch)
        else:
            cosine = partial(Cosine, scale=self.scales.cosine_scale)
            layer: Any = cosine if self.intent_head == "cosine" else Dense
            intents = logits(encoded.pooled, layer(self.num_intents, name="intent_head"), seeds[0])
        return intents, logits(encoded.states, Dense(self.num_tags, name="slot_head"), seeds[1])
