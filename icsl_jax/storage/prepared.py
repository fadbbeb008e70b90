"""What a method's `prepare` has kept for hooks that predict, in the model's folder."""

import json
from pathlib import Path

import numpy as np

from icsl_jax.config.method_file import METHOD_FILES
from icsl_jax.model.spec import MODEL_HOOKS
from icsl_jax.recipe import Recipe
from icsl_jax.system.checksums import read_metadata, read_tensors, write_tensors


def write_prepared(folder: Path, recipe: Recipe) -> None:
    """Only what those hooks ask for, since the rest may be private."""
    asking = {hook.part for hook in recipe.hooks(*MODEL_HOOKS) if hook.asks_for("prepared")}
    for number, part in enumerate(recipe.only(MODEL_HOOKS).parts):
        if part not in asking:
            continue
        try:
            arrays = {k: v for k, v in part.prepared.items() if isinstance(v, np.ndarray)}
            others = {k: v for k, v in part.prepared.items() if k not in arrays}
            is_plain = all(array.dtype.kind in "biuf" for array in arrays.values())
            is_plain &= json.loads(json.dumps(others)) == others
        except (AttributeError, TypeError, ValueError):
            is_plain = False
        if not is_plain:
            raise part.mistake(
                "a hook that predicts asks for `prepared`, so the model must store that. Make it "
                "a dict of NumPy arrays of numbers, and of what JSON holds: lists, not sets."
            )
        (path := _path(folder, number)).parent.mkdir(exist_ok=True)
        write_tensors(path, arrays, {"others": json.dumps(others)})


def read_prepared(folder: Path, recipe: Recipe) -> Recipe:
    paths = {
        part: _path(folder, number) for number, part in enumerate(recipe.only(MODEL_HOOKS).parts)
    }
    return recipe.with_prepared(
        {
            part: read_tensors(path) | json.loads(read_metadata(path)["others"])
            for part, path in paths.items()
            if path.is_file()
        }
    )


def _path(folder: Path, number: int) -> Path:
    return folder / METHOD_FILES / f"prepared-{number}.safetensors"
