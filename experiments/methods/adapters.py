"""Bottleneck adapters (Houlsby et al. 2019): a small network corrects each frozen layer's output.

They cannot be merged into the weights as LoRA's can, so the saved model runs this file.
"""

import jax
import jax.numpy as jnp


def get_config():
    return {"bottleneck": 32, "adapter_scale": 0.1}


def make_params(params, spec, key, config):
    """`up` starts at zero, so training starts from the pretrained encoder itself."""
    hidden, size, own = spec.architecture.hidden_size, config.method.bottleneck, {}
    for layer in range(1, spec.num_layers + 1):
        noise = jax.random.normal(jax.random.fold_in(key, layer), (hidden, size))
        own[f"adapter_{layer}.down.kernel"] = noise * hidden**-0.5
        own[f"adapter_{layer}.up.kernel"] = jnp.zeros((size, hidden))
    return own


def adapt(params, layer, states, batch, config):
    if layer == 0:  # The embeddings.
        return states
    narrow = jax.nn.gelu(states @ params[f"adapter_{layer}.down.kernel"])
    # The adapters learn at the rate of the heads, which unscaled is too fast for them.
    return states + config.method.adapter_scale * narrow @ params[f"adapter_{layer}.up.kernel"]


def is_frozen(name, config):
    return name.startswith("encoder.")
