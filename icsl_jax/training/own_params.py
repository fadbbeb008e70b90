"""The parameters that a method's `make_params` adds, and what its `effective_params` changes."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import jax
import numpy as np

from icsl_jax.config.method_file import MethodFile
from icsl_jax.errors import suggest
from icsl_jax.model.spec import BACKBONE_MODULES, Params, is_head
from icsl_jax.training.step import TrainFns

_STREAM = 1
"""Keeps these draws apart from those that start the heads."""


def with_own_params(fns: TrainFns, params: Params) -> tuple[TrainFns, Params]:
    if not (method := fns.method):
        return fns, params
    if fns.replaces("make_params"):
        key = jax.random.fold_in(jax.random.key(fns.config.seed), _STREAM)
        with method.running("make_params"):
            given = method.hooks["make_params"](dict(params), fns.model.spec, key, fns.config)
            own = _checked(method, given, params)
        fns, params = replace(fns, own_params=frozenset(own)), params | own
    if fns.replaces("effective_params"):
        with method.running("effective_params"):
            _check_effective(fns, method, params)
    with method.running("is_frozen"):
        if not fns.trainable(params):
            raise method.mistake("is_frozen leaves no parameter to train.")
    return fns, params


def _checked(method: MethodFile, given: object, params: Params) -> Params:
    if not method.hooks.keys() & {"loss", "effective_params"}:
        raise method.mistake(
            "nothing reads what make_params gives. Use it in effective_params, or in a loss."
        )
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise method.mistake(f"make_params must return a flat dict of arrays, not {given!r:.60}.")
    for name, array in given.items():
        if getattr(array, "dtype", None) != np.float32 or not array.size:
            raise method.mistake(f"make_params must give a float32 array as {name}.")
        if name in params or not is_head(name):
            raise method.mistake(
                f"make_params gives {name}. Return only new parameters, whose names start with "
                f"none of {', '.join(BACKBONE_MODULES)}. effective_params changes the others."
            )
    for first, second in pairwise(sorted(f"{name}." for name in (*params, *given))):
        if second.startswith(first):
            raise method.mistake(f"the name {second[:-1]} lies under {first[:-1]}. Choose another.")
    return {name: np.array(array) for name, array in given.items()}


def _check_effective(fns: TrainFns, method: MethodFile, params: Params) -> None:
    given = jax.eval_shape(lambda each: method.hooks["effective_params"](each, fns.config), params)
    if not isinstance(given, dict):
        raise method.mistake("effective_params must return a dict of the arrays that it changes.")
    for name, array in given.items():
        if name not in params:
            hint = suggest(str(name), list(params))[:200]
            raise method.mistake(f"effective_params gives {name}, which the model lacks. {hint}")
        if (getattr(array, "shape", None), array.dtype) != (params[name].shape, np.float32):
            raise method.mistake(
                f"effective_params must give {name} as float32, in its shape {params[name].shape}."
            )
