"""The built-in heads, and what any heads are given."""

from typing import NamedTuple

import flax.linen as nn
from jaxtyping import Array, Float

from icsl_jax.data.batch import Batch
from icsl_jax.model.dense import Dense
from icsl_jax.model.dropout import draw_seeds, dropout


class Encoded(NamedTuple):
    pooled: Float[Array, "rows per_row pooled"]
    """A vector for each utterance, as `model.pooling` says."""
    states: Float[Array, "rows width features"]
    """A vector for each piece: the last layer's output."""
    layers: tuple[Float[Array, "rows width hidden"], ...]
    """The transformer's input, and then each of its layers' output."""


class Heads(nn.Module):
    """Dropout and a dense layer for the intent, and the same for each piece's tag."""

    num_intents: int
    num_tags: int
    dropout: float = 0.0

    @nn.compact
    def __call__(
        self, encoded: Encoded, batch: Batch
    ) -> tuple[Float[Array, "rows per_row intents"], Float[Array, "rows width tags"]]:
        seeds = draw_seeds(self, 2)

        def logits(x: Array, classes: int, name: str, seed: Array | None) -> Array:
            flat = dropout(x.reshape(-1, x.shape[-1]), self.dropout, seed)
            return Dense(classes, name=name)(flat).reshape(*x.shape[:2], classes)

        return (
            logits(encoded.pooled, self.num_intents, "intent_head", seeds[0]),
            logits(encoded.states, self.num_tags, "slot_head", seeds[1]),
        )
