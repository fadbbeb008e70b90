"""The first values of the parameters that no checkpoint provides."""

import math

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from jaxtyping import Float

from icsl_jax.model.dense import INITIAL_DEVIATION
from icsl_jax.model.joint import JointModel, init_heads, param_shapes
from icsl_jax.model.spec import Params


def with_new_params(
    model: JointModel, given: Params, seed: int, from_nothing: bool = False
) -> Params:
    """`given`, and a random start for each of the model's other parameters."""
    params = dict(given)
    if model.own_heads:
        heads = flatten_dict(init_heads(model, jax.random.key(seed)).get("params", {}), sep=".")
        params |= {name: np.array(array) for name, array in heads.items()}
    random = np.random.default_rng(seed)
    for name, shape in sorted(param_shapes(model).items()):
        if name not in params:
            by_fan_in = from_nothing or name.startswith("recurrent.")
            params[name] = new_param(name, shape, random, by_fan_in)
    return params


def new_param(
    name: str, shape: tuple[int, ...], random: np.random.Generator, by_fan_in: bool = False
) -> Float[np.ndarray, "..."]:
    """A parameter as BERT starts it, or at the size that a network trained from nothing needs."""
    if name.endswith(("bias", ".scale")):
        return np.full(shape, name.endswith(".scale"), np.float32)
    inputs = shape[-1] if name.endswith(".embedding") else math.prod(shape[:-1])
    deviation = inputs**-0.5 if by_fan_in else INITIAL_DEVIATION
    return random.standard_normal(shape, np.float32) * np.float32(deviation)
