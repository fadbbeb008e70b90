"""Slots conditioned on the intent: the predicted intent gates the features that are tagged.

The idea is that of Goo et al. 2018, here with a gate for each feature.
"""

import flax.linen as nn

from icsl_jax.method import to_pieces


class SlotGatedHeads(nn.Module):
    num_intents: int
    num_tags: int
    dropout: float

    @nn.compact
    def __call__(self, encoded, batch):
        dropout = nn.Dropout(self.dropout, deterministic=not self.has_rng("dropout"))
        # As the built-in heads start, so that the gate is the only difference.
        start = nn.initializers.normal(0.02)
        intents = nn.Dense(self.num_intents, kernel_init=start, name="intent_head")(
            dropout(encoded.pooled)
        )

        # A row holds several utterances, and each piece must get the intent of its own.
        own_intent = to_pieces(nn.softmax(intents), batch)
        gate = nn.Dense(encoded.states.shape[-1], kernel_init=nn.initializers.zeros, name="gate")
        gated = encoded.states * 2 * nn.sigmoid(gate(own_intent))
        tags = nn.Dense(self.num_tags, kernel_init=start, name="slot_head")(dropout(gated))
        return intents, tags


def make_heads(spec, config):
    return SlotGatedHeads(spec.num_intents, spec.num_tags, config.model.dropout)
