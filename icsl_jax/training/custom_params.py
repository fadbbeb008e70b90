"""The parameters that a method's `make_params` adds, and those that its other hooks change."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from icsl_jax.errors import UserError, suggest
from icsl_jax.model.spec import BACKBONE_MODULES, ModelSpec, Params, is_head
from icsl_jax.recipe import Hook, merged
from icsl_jax.training.step import TrainFns

_READERS = ("loss", "effective_params", "adapt")


def with_custom_params(
    spec: ModelSpec, fns: TrainFns, params: Params, earlier: Params
) -> tuple[ModelSpec, TrainFns, Params]:
    """Those of a part with `adapt` are saved. They start as `earlier`, if that has them."""
    recipe, made = fns.recipe, {}
    for stream, hook in enumerate(recipe.hooks("make_params"), 1):  # 0 starts the heads.
        key = jax.random.fold_in(jax.random.key(fns.config.seed), stream)
        made[hook] = _checked(hook, hook(dict(params), spec.network, key), params)
    new = merged(made.items(), "arrays")
    shapes = {n: a.shape for h in made if "adapt" in h.part.hooks for n, a in made[h].items()}
    for name, array in earlier.items():
        if shapes.get(name) != array.shape:
            raise UserError(
                f"{fns.config.model.start_from} has the adapter {name}, which this run would "
                "lack. Give the method.path and the method's keys that it was trained with."
            )
    params = params | new | earlier
    for first, second in pairwise(sorted(f"{name}." for name in params)):
        if second.startswith(first):
            message = f"the name {second[:-1]} lies under {first[:-1]}. Choose another."
            raise recipe.mistake("make_params", message)
    for hook in recipe.hooks("effective_params"):
        check_changed(hook, jax.eval_shape(hook, params), params)
    if not fns.trainable(params):
        raise recipe.mistake("is_frozen", "is_frozen leaves no parameter to train.")
    spec = replace(spec, custom=spec.custom and replace(spec.custom, shapes=shapes))
    return spec, replace(fns, unsaved=frozenset(new.keys() - shapes.keys())), params


def _checked(hook: Hook, given: object, params: Params) -> Params:
    if hook.part.hooks.keys().isdisjoint(_READERS):
        raise hook.mistake(
            "nothing reads what make_params gives. Use it in effective_params, adapt or a loss."
        )
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise hook.mistake(f"make_params must return a flat dict of arrays, not {given!r:.60}.")
    for name, array in given.items():
        if getattr(array, "dtype", None) != np.float32 or not array.size:
            raise hook.mistake(f"make_params must give a float32 array as {name}.")
        if name in params or not is_head(name):
            raise hook.mistake(
                f"make_params gives {name}. Return only new parameters, whose names start with "
                f"none of {', '.join(BACKBONE_MODULES)}. effective_params changes the others."
            )
    return {name: np.array(array) for name, array in given.items()}


def check_changed(hook: Hook, given: Any, params: Params) -> None:
    """For a hook that returns other values of some of these parameters."""
    if not isinstance(given, dict):
        raise hook.mistake(f"{hook.name} must return a dict of the arrays that it changes.")
    for name, array in given.items():
        if name not in params:
            hint = suggest(str(name), list(params))[:200]
            raise hook.mistake(f"{hook.name} gives {name}, which the model lacks. {hint}")
        if (getattr(array, "shape", None), array.dtype) != (params[name].shape, np.float32):
            raise hook.mistake(
                f"{hook.name} must give {name} as float32, in its shape {params[name].shape}."
            )
