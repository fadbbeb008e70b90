"""The slots that the last turn asked for (Coope et al. 2020): `7` may be a time, or people.

A record gives them as RESTAURANTS-8K does: "context": {"requestedSlots": ["time"]}.
"""

import flax.linen as nn
import jax.numpy as jnp

from icsl_jax.method import to_pieces


def get_config():
    # With `use` off the heads are the same but are told nothing, which shows the field's worth.
    return {"hidden": 128, "use": True}


def requested(utterance):
    names = utterance.extra.get("context", {}).get("requestedSlots", [])
    if not isinstance(names, list):
        raise TypeError("context.requestedSlots must be a list of slot types")
    return names


def features(utterance, spec, config):
    names = requested(utterance) if config.method.use else []
    return {"requested": [float(slot in names) for slot in spec.labels.slots]}


class ContextHeads(nn.Module):
    num_intents: int
    num_tags: int
    hidden: int
    dropout: float

    @nn.compact
    def __call__(self, encoded, batch):
        dropout = nn.Dropout(self.dropout, deterministic=not self.has_rng("dropout"))
        start = nn.initializers.normal(0.02)
        intents = nn.Dense(self.num_intents, kernel_init=start, name="intent_head")

        # What was asked for matters only together with the word, which takes a hidden layer.
        states, asked = dropout(encoded.states), to_pieces(batch.extra["requested"], batch)
        hidden = nn.Dense(self.hidden, kernel_init=start, name="word")(states)
        hidden += nn.Dense(self.hidden, name="asked")(asked)
        both = jnp.concatenate([states, nn.gelu(hidden)], -1)
        tags = nn.Dense(self.num_tags, kernel_init=start, name="slot_head")(both)
        return intents(dropout(encoded.pooled)), tags


def make_heads(spec, config):
    return ContextHeads(spec.num_intents, spec.num_tags, config.method.hidden, config.model.dropout)


def metrics(gold, predicted, config):
    """The share of answers to a question whose slots are all right."""

    def spans(utterance):
        return {(slot.start, slot.end, slot.label) for slot in utterance.slots or ()}

    answers = [spans(g) == spans(p) for g, p in zip(gold, predicted, strict=True) if requested(g)]
    return {"answer_accuracy": sum(answers) / len(answers) if answers else None}
