"""Layer-wise decay (Howard and Ruder 2018): each layer learns more slowly than the one above."""

import re

import optax
from ml_collections import ConfigDict

from icsl_jax.method import default_optimizer


def get_config():
    return ConfigDict({"decay": 0.9})


def layers_above(name, spec):
    if layer := re.match(r"encoder\.layer_(\d+)\.", name):
        return spec.num_layers - 1 - int(layer[1])
    # The rest of the encoder is its embeddings. The pooler and the heads keep their rates.
    return spec.num_layers if name.startswith("encoder.") else 0


def make_optimizer(schedule, spec, config):
    def slow_down(updates, params):
        return {
            name: config.method.decay ** layers_above(name, spec) * update
            for name, update in updates.items()
        }

    return optax.chain(default_optimizer(schedule, spec, config), optax.stateless(slow_down))
