"""What a model with a method's own code must take along, to work wherever it is moved."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np

from icsl_jax.config.method_file import METHOD, MethodFile, read_copy
from icsl_jax.config.settings import Settings, flatten
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError
from icsl_jax.inference.own_code import make_model, with_decoder
from icsl_jax.model.joint import head_shapes
from icsl_jax.model.spec import ModelSpec
from icsl_jax.storage.sharing import without_paths

_EXAMPLES = 50


class _LeftOut(BaseException):
    """A key's value in place of its file. Its use gets past a method's own `except Exception`."""

    def __fspath__(self) -> str:
        raise self

    __str__ = __fspath__


def needed_inputs(
    spec: ModelSpec, method: MethodFile | None, settings: Settings, train: Sequence[Utterance]
) -> set[str]:
    """By their names. What only training reads may be private, and stays with the run."""
    if not method or not spec.own_code:
        return set()
    some = train[:: 1 + len(train) // _EXAMPLES]
    public = flatten(asdict(without_paths(asdict(settings))))

    def try_copy(names: set[str]) -> str:
        """What goes wrong in predicting with only these inputs, if anything."""
        lacking = {each.group: _LeftOut() for each in method.inputs if each.group in public}
        with TemporaryDirectory() as folder:
            method.write_copy(Path(folder), names)
            try:
                _rehearse(spec, *read_copy(Path(folder, METHOD), public | lacking), some)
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


def _rehearse(
    spec: ModelSpec, method: MethodFile, settings: Settings, some: Sequence[Utterance]
) -> None:
    """Call every hook that prediction calls, with noise in place of the network's outputs."""
    spec, model = make_model(spec, method, settings)
    spec, random = with_decoder(spec, model, method, settings), np.random.default_rng(0)
    texts = [spec.aligner.align(u).words_by_window(u.text)[0] for u in some]
    with method.running("make_heads"):
        shapes = head_shapes(model, max(map(len, texts)) + 1, per_row=1)
    intents, tags, extra = jax.tree.map(
        lambda like: np.log(random.uniform(0.4, 1, like.shape)).astype(like.dtype), shapes
    )
    for words in texts if spec.decoder else ():
        spec.decoder(intents, (tags, None, extra), (0, 0, list(range(len(words)))), words)  # type: ignore[misc]
