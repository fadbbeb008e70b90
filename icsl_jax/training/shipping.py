"""What a model with a method's own code must take along, to work wherever it is moved."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np

from icsl_jax.config.method_file import METHOD, Method, read_copy
from icsl_jax.config.settings import flatten
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError
from icsl_jax.inference.custom_code import make_model, with_decoder, with_scope
from icsl_jax.inference.jax_runner import forward
from icsl_jax.model.joint import blank_batch, encode_texts, param_shapes
from icsl_jax.model.spec import ModelSpec
from icsl_jax.recipe import Recipe
from icsl_jax.rejection.scope import Encoded
from icsl_jax.storage.prepared import read_prepared, write_prepared
from icsl_jax.storage.sharing import without_paths

_EXAMPLES = 50


class _LeftOut(BaseException):
    """A key's value in place of its file. Its use gets past a method's own `except Exception`."""

    def __fspath__(self) -> str:
        raise self

    __str__ = __fspath__


def needed_inputs(
    spec: ModelSpec, method: Method | None, recipe: Recipe, train: Sequence[Utterance]
) -> set[str]:
    """By their names. What only training reads may be private, and stays with the run."""
    if not method or not spec.custom:
        return set()
    settings = recipe.config
    some = train[:: 1 + len(train) // _EXAMPLES]
    public = flatten(asdict(without_paths(asdict(settings))))

    def try_copy(names: set[str]) -> str:
        """What goes wrong in predicting with only these inputs, if anything."""
        lacking = {each.group: _LeftOut() for each in method.inputs if each.group in public}
        with TemporaryDirectory() as folder:
            method.write_copy(Path(folder), names)
            write_prepared(Path(folder), recipe)
            try:
                copy, keys = read_copy(Path(folder, METHOD), public | lacking)
                _rehearse(spec, read_prepared(Path(folder), Recipe.of(copy.parts, keys)), some)
            except _LeftOut:
                return "it reads a file that was left out"
            except UserError as error:
                return str(error).replace(folder, "model")
        return ""

    needed = {each.name for each in method.inputs}
    for group in sorted({each.group for each in method.inputs}):
        fewer = needed - {each.name for each in method.inputs if each.group == group}
        needed = needed if try_copy(fewer) else fewer
    if failure := try_copy(needed):
        raise method.mistake(
            f"it would not work in the saved model, away from your other files: {failure}\n"
            "Give each file that prediction reads a key of its own, and read it in the hook that "
            "needs it, such as make_heads."
        )
    return needed


def _rehearse(spec: ModelSpec, recipe: Recipe, some: Sequence[Utterance]) -> None:
    """Call every hook that prediction calls, with noise in place of the network's outputs."""
    assert spec.custom
    shapes, (spec, model) = spec.custom.shapes, make_model(spec, recipe)
    spec, random = with_scope(with_decoder(spec, model, recipe), recipe), np.random.default_rng(0)
    texts = [spec.aligner.align(u).words_by_window(u.text)[0] for u in some]
    with recipe.running("make_heads"):
        shapes = {**param_shapes(model), **shapes}
        params = {name: jax.ShapeDtypeStruct(shapes[name], np.float32) for name in shapes}
        batch = blank_batch(model, width=max(map(len, texts)) + 1)
        outputs = jax.eval_shape(lambda p: forward(model, p, batch, encode_texts(model, p)), params)
    intents, rest, features, _ = jax.tree.map(
        lambda like: np.log(random.uniform(0.4, 1, like.shape)).astype(like.dtype), outputs
    )
    if spec.scope:
        spec.scope.novelty(Encoded(features[0, :1], np.zeros(1), intents[0, :1]))
    for words in texts if spec.decoder else ():
        spec.decoder(intents, rest, (0, 0, list(range(len(words)))), words)  # type: ignore[misc]
