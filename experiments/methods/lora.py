"""LoRA (Hu et al. 2022): the encoder is frozen, and its layers learn updates of low rank.

The updates are merged into the weights, so the saved model is an ordinary one.
"""

import jax
import jax.numpy as jnp


def get_config():
    # `kernels` are those of each layer that get an update.
    return {"rank": 8, "scale": 0.5, "kernels": "qkv attention_out expand contract"}


def adapted(params, config):
    endings = tuple(f".{name}.kernel" for name in config.method.kernels.split())
    names = [
        name for name in params if name.startswith("encoder.layer_") and name.endswith(endings)
    ]
    if not names:
        raise ValueError(f"no layer has a kernel among {config.method.kernels!r}")
    return sorted(names)


def make_params(params, spec, key, config):
    """`up` starts at zero, so training starts from the pretrained encoder itself."""
    own, rank = {}, config.method.rank
    for number, name in enumerate(adapted(params, config)):
        inputs, outputs = params[name].shape
        noise = jax.random.normal(jax.random.fold_in(key, number), (inputs, rank))
        own[f"lora.{name}.down"] = noise * inputs**-0.5
        own[f"lora.{name}.up"] = jnp.zeros((rank, outputs))
    return own


def effective_params(params, config):
    scale = config.method.scale
    return {
        name: params[name] + scale * params[f"lora.{name}.down"] @ params[f"lora.{name}.up"]
        for name in adapted(params, config)
    }


def is_frozen(name, config):
    # The updates learn at the rate of the heads.
    return name.startswith("encoder.")
