"""A model's first parameters: a checkpoint's tensors under our names, and new heads."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from icsl_jax.errors import UserError, raise_problems
from icsl_jax.model.joint import HEADS, JointModel, Params, fresh_param, param_shapes
from icsl_jax.model.pretrained import Pretrained

logger = logging.getLogger(__name__)

_MODULES = {
    "encoder.words": ["embeddings.word_embeddings"],
    "encoder.positions": ["embeddings.position_embeddings"],
    "encoder.types": ["embeddings.token_type_embeddings"],
    "encoder.norm": ["embeddings.LayerNorm"],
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
_RESPELT = {
    r"^(bert|roberta|distilbert)\.": "",
    r"LayerNorm\.gamma": "LayerNorm.weight",
    r"LayerNorm\.beta": "LayerNorm.bias",
    # DistilBERT's names.
    r"^transformer\.layer": "encoder.layer",
    "attention.q_lin": "attention.self.query",
    "attention.k_lin": "attention.self.key",
    "attention.v_lin": "attention.self.value",
    "attention.out_lin": "attention.output.dense",
    "sa_layer_norm": "attention.output.LayerNorm",
    "ffn.lin1": "intermediate.dense",
    "ffn.lin2": "output.dense",
    "output_layer_norm": "output.LayerNorm",
}
_POSITIONS = "embeddings.position_embeddings.weight"


def initial_params(model: JointModel, encoder: Pretrained, seed: int) -> Params:
    files = encoder.weight_files()
    tensors = _read_tensors(files)
    if _POSITIONS in tensors:
        tensors[_POSITIONS] = tensors[_POSITIONS][encoder.first_position :]
    shapes = param_shapes(model)
    fresh: tuple[str, ...] = (*HEADS, "recurrent.")
    if "pooler.kernel" in shapes and not any(name.startswith("pooler.") for name in tensors):
        logger.info("The encoder has no pooler, so a new one is learnt.")
        fresh = (*fresh, "pooler")

    random = np.random.default_rng(seed)
    params, problems = {}, []
    for name, shape in sorted(shapes.items()):
        if name.startswith(fresh):
            params[name] = fresh_param(name, shape, random, name.startswith("recurrent."))
            continue
        sources = source_names(name)
        expected = (*shape[:-1], shape[-1] // len(sources))
        is_kernel = name.endswith(".kernel")  # PyTorch stores these as outputs by inputs.
        parts = []
        for source in sources:
            if source not in tensors:
                problems.append(f"{files[0]} lacks the tensor {source}. Fetch the encoder again.")
            elif (part := tensors.pop(source)).shape != (
                wanted := expected[::-1] if is_kernel else expected
            ):
                problems.append(
                    f"{files[0]}: {source} has shape {part.shape}, but config.json implies "
                    f"{wanted}."
                )
            else:
                parts.append(part.T if is_kernel else part)
        if len(parts) == len(sources):
            params[name] = np.concatenate(
                parts, axis=-1, out=np.empty(shape, np.float32), casting="unsafe"
            )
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


def _read_tensors(files: Sequence[Path]) -> dict[str, np.ndarray]:
    tensors = {}
    for file in files:
        try:
            with safe_open(file, framework="numpy") as stored:
                for name in stored.keys():  # noqa: SIM118 (it is not a mapping)
                    usual = name
                    for pattern, spelling in _RESPELT.items():
                        usual = re.sub(pattern, spelling, usual)
                    tensors[usual] = stored.get_tensor(name)
        except SafetensorError as error:
            raise UserError(
                f"{file} is damaged or half-written ({error}). Fetch the encoder again."
            ) from None
    return tensors
