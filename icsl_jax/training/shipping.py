"""What a model with a method's own code must take along, to work wherever it is moved."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np

from icsl_jax.config.method_file import METHOD, MethodFile, read_copy
from icsl_jax.config.settings import Settings
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError
from icsl_jax.inference.custom_code import make_model, with_decoder
from icsl_jax.model.joint import head_shapes
from icsl_jax.model.spec import ModelSpec
from icsl_jax.recipe import Recipe
from icsl_jax.storage.sharing import without_paths

_EXAMPLES = 50


def needed_inputs(
    spec: ModelSpec, method: MethodFile | None, recipe: Recipe, train: Sequence[Utterance]
) -> set[str]:
    """By their names. What only training reads may be private, and stays with the run."""
    if not method or not spec.custom:
        return set()
    settings = recipe.config
    some = train[:: 1 + len(train) // _EXAMPLES]

    def try_copy(names: set[str]) -> str:
        """What goes wrong in predicting with only these inputs, if anything."""
        with TemporaryDirectory() as folder:
            method.write_copy(Path(folder), names)
            try:
                public = asdict(without_paths(asdict(settings)))
                _rehearse(spec, *read_copy(Path(folder, METHOD), public), some)
            except UserError as error:
                return str(error).replace(folder, "model")
        return ""

    keys = _keys_read_in_prediction(spec, method, settings, some)
    needed = {each.name for each in method.inputs if each.name.split()[0] in keys}
    beside = {each.name for each in method.inputs if each.is_beside_code}
    if failure := try_copy(needed | beside):
        raise method.mistake(
            f"it would not work in the saved model, away from your other files: {failure}\n"
            "Give each file that prediction reads a key of its own, and read it in the hook that "
            "needs it, such as make_heads."
        )
    return needed | {name for name in beside if try_copy(needed | beside - {name})}


def _keys_read_in_prediction(
    spec: ModelSpec, method: MethodFile, settings: Settings, some: Sequence[Utterance]
) -> set[str]:
    values, names = asdict(settings.method), set[str]()

    def watch(self: object, name: str) -> Any:
        names.update(values if name == "__dict__" else [name])
        return object.__getattribute__(self, name)

    watched = type("MethodSettings", (type(settings.method),), {"__getattribute__": watch})
    _rehearse(spec, method, replace(settings, method=watched(**values)), some)
    return {f"method.{name}" for name in names & values.keys()}


def _rehearse(
    spec: ModelSpec, method: MethodFile, settings: Settings, some: Sequence[Utterance]
) -> None:
    """Call every hook that prediction calls, with noise in place of the network's outputs."""
    recipe = Recipe(method.parts, settings)
    spec, model = make_model(spec, recipe)
    spec, random = with_decoder(spec, model, recipe), np.random.default_rng(0)
    texts = [spec.aligner.align(u).words_by_window(u.text)[0] for u in some]
    with method.running("make_heads"):
        shapes = head_shapes(model, max(map(len, texts)) + 1, per_row=1)
    intents, tags, extra = jax.tree.map(
        lambda like: np.log(random.uniform(0.4, 1, like.shape)).astype(like.dtype), shapes
    )
    for words in texts if spec.decoder else ():
        spec.decoder(intents, (tags, None, extra), (0, 0, list(range(len(words)))), words)  # type: ignore[misc]
