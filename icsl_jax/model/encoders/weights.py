"""A checkpoint's tensors, from BERT's names in `transformers` to ours."""

import logging
from collections.abc import Sequence
from pathlib import Path

import ml_dtypes  # noqa: F401 (it teaches NumPy to read bfloat16)
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from icsl_jax.errors import UserError, raise_problems
from icsl_jax.model.encoders.pretrained import Pretrained, weight_files
from icsl_jax.model.spec import Params, Shapes, is_head

logger = logging.getLogger(__name__)

_MODULES = {
    "encoder.words": ["embeddings.word_embeddings"],
    "encoder.positions": ["embeddings.position_embeddings"],
    "encoder.types": ["embeddings.token_type_embeddings"],
    "encoder.norm": ["embeddings.LayerNorm"],
    "encoder.project": ["embeddings_project"],
    "encoder.relative": ["encoder.rel_embeddings"],
    "encoder.relative_norm": ["encoder.LayerNorm"],
    "pooler": ["pooler.dense"],
}
_LAYER_MODULES = {
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "attention_out": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "expand": ["intermediate.dense"],
    "contract": ["output.dense"],
    "output_norm": ["output.LayerNorm"],
}


class LastEncoder:
    """A study's worker keeps the weights that it last read, since its next cell will want them."""

    def __init__(self) -> None:
        self.is_kept = False
        self._key: object = None
        self._params: Params = {}

    def read(self, encoder: Pretrained, shapes: Shapes) -> Params:
        if not self.is_kept:
            return pretrained_params(encoder, shapes)
        key = encoder.sha256(), {name: shapes[name] for name in shapes if not is_head(name)}
        if key != self._key:
            self._key, self._params = None, {}  # Two encoders need not fit in memory.
            self._params, self._key = pretrained_params(encoder, shapes), key
            for array in self._params.values():
                array.flags.writeable = False
        return dict(self._params)


last_encoder = LastEncoder()


def pretrained_params(encoder: Pretrained, shapes: Shapes) -> Params:
    """Those of the parameters in `shapes` that the checkpoint provides."""
    files = weight_files(encoder.folder)
    tensors = encoder.family.as_bert(read_checkpoint(files), encoder.config)
    provided: tuple[str, ...] = ("encoder.", "pooler.kernel", "pooler.bias")
    if "pooler.kernel" in shapes and not any(name.startswith("pooler.") for name in tensors):
        logger.info("The encoder has no pooler, so a new one is learnt.")
        provided = ("encoder.",)

    params, problems = {}, []
    for name, shape in sorted(shapes.items()):
        if not name.startswith(provided):
            continue
        sources = source_names(name)
        is_kernel = name.endswith(".kernel")  # PyTorch stores these as outputs by inputs.
        ours = (*shape[:-1], shape[-1] // len(sources))
        wanted, parts = ours[::-1] if is_kernel else ours, []
        for source in sources:
            if (part := tensors.pop(source, None)) is None:
                problems.append(f"{files[0]} lacks the tensor {source}. Fetch the encoder again.")
            elif part.shape != wanted:
                implied = f"but config.json implies {wanted}"
                problems.append(f"{files[0]}: {source} has shape {part.shape}, {implied}.")
            else:
                parts.append(part.T if is_kernel else part)
        if len(parts) == len(sources):
            out = np.empty(shape, np.float32)
            params[name] = np.concatenate(parts, axis=-1, out=out, casting="unsafe")
    raise_problems(problems)
    return params


def source_names(name: str) -> list[str]:
    """The checkpoint's tensors that one of our parameters is made of."""
    module, _, leaf = name.rpartition(".")
    if module in _MODULES:
        modules = _MODULES[module]
    else:
        layer, part = module.removeprefix("encoder.layer_").split(".")
        modules = [f"encoder.layer.{layer}.{source}" for source in _LAYER_MODULES[part]]
    return [f"{source}.{'bias' if leaf == 'bias' else 'weight'}" for source in modules]


def read_checkpoint(files: Sequence[Path]) -> dict[str, np.ndarray]:
    tensors: dict[str, np.ndarray] = {}
    for file in files:
        try:
            tensors |= load_file(file)
        except SafetensorError as error:
            raise UserError(
                f"{file} is damaged or half-written ({error}). Fetch the encoder again."
            ) from None
    return tensors
