"""Finding slot types that train has never seen, by their names (as Liu et al. 2020 do).

One tagger finds the ends of all slots. A word's type is the name that the encoder puts nearest to
it. `data.labels` lists the types, and a record's field `slot_types` those that its domain has.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from icsl_jax.method import to_pieces


def get_config():
    return {"scale": 15.0, "names_find": False}  # Whether a name also says where a slot is.


def make_texts(spec, config):
    return [name.replace("_", " ") for name in spec.labels.slots]


def features(utterance, spec, config):
    allowed = utterance.extra.get("slot_types", spec.labels.slots)
    return {"allowed": np.isin(spec.labels.slots, allowed).astype(np.float32)}


def unit(x):
    return x / jnp.sqrt((x * x).sum(-1, keepdims=True) + 1e-12)


class NameHeads(nn.Module):
    spec: object
    config: object

    @nn.compact
    def __call__(self, encoded, batch):
        start = nn.initializers.normal(0.02)
        intents = nn.Dense(self.spec.num_intents, kernel_init=start)(encoded.pooled)
        prefixes = nn.log_softmax(nn.Dense(3, kernel_init=start)(encoded.states))  # O, B and I
        names = unit(encoded.texts - encoded.texts.mean(0, keepdims=True))
        cosines = unit(encoded.states) @ names.T
        barred = 1 - to_pieces(batch.extra["allowed"], batch)
        types = self.config.method.scale * cosines - 100 * barred
        types = types - 5 if self.config.method.names_find else nn.log_softmax(types)
        # After O, each type has its B- tag and then its I- tag.
        tags = (types[..., None] + prefixes[..., None, 1:]).reshape(*batch.ids.shape, -1)
        return intents, jnp.concatenate([prefixes[..., :1], tags], -1)


def make_heads(spec, config):
    return NameHeads(spec, config)
