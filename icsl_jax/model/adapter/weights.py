"""An adapter's parameters, and what they compute, in NumPy or in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from icsl_jax.model.spec import SLOT_BIAS, SLOT_KERNEL, Params

PREFIX = "adapter."
_READER = f"{PREFIX}reader."
Vectors = Float[Array | np.ndarray, "slots hidden"]


def new_adapter(params: Params, rank: int, key: Array) -> Params:
    """For the encoder among `params`, which it leaves as it is until it has been trained."""
    kernels = [n for n in sorted(params) if n.startswith("encoder.layer_") and n.endswith("kernel")]
    adapter, hidden = {}, len(params[SLOT_KERNEL])
    for name, own_key in zip(kernels, jax.random.split(key, len(kernels)), strict=True):
        inputs, outputs = params[name].shape
        adapter[f"{PREFIX}{name}.down"] = jax.random.normal(own_key, (inputs, rank)) * inputs**-0.5
        adapter[f"{PREFIX}{name}.up"] = jnp.zeros((rank, outputs))
    shapes = {
        "values": (2 * hidden, hidden),
        "type": (hidden, hidden + 1),
        "edge": (hidden, hidden + 1),
        "prefix": (3, hidden + 1),
    }
    return adapter | {_READER + name: jnp.zeros(shape) for name, shape in shapes.items()}


def adapted_kernels(params: Params) -> Params:
    """Each of the encoder's kernels with its update. `params` has the encoder and the adapter."""
    return {
        name: params[name] + params[f"{PREFIX}{name}.down"] / 2 @ params[f"{PREFIX}{name}.up"]
        for name in params
        if f"{PREFIX}{name}.up" in params
    }


def read_slots(adapter: Params, names: Vectors, values: Vectors) -> Params:
    """An ordinary slot head, from the unit vectors of the slots' texts. No values give zeros.

    A tag's weights are those of its prefix, its type, and that type's edge, which tells a value's
    first word from the others. The last weight is its bias.
    """
    xp, prefixes = names.__array_namespace__(), adapter[f"{_READER}prefix"]
    both = xp.concatenate([names * values.any(1, keepdims=True), values], axis=1)
    vectors = names + values + both @ adapter[f"{_READER}values"]
    types = 1.5 * (xp.pad(vectors, ((0, 0), (0, 1))) + vectors @ adapter[f"{_READER}type"])
    edges = vectors @ adapter[f"{_READER}edge"]
    pairs = xp.stack([types + edges, types - edges], axis=1) + prefixes[None, 1:]
    weights = xp.concatenate([prefixes[:1], pairs.reshape(-1, pairs.shape[-1])]).T
    return {SLOT_KERNEL: weights[:-1], SLOT_BIAS: weights[-1]}
