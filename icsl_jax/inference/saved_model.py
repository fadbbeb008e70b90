"""The model folder: weights, tokenizer and labels, which work alone and anywhere."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from icsl_jax import atomic
from icsl_jax.architecture import Architecture, NetworkSpec
from icsl_jax.data.alignment import Aligner
from icsl_jax.errors import UserError
from icsl_jax.labels import Labels

FORMAT_VERSION = 1
DESCRIPTION, TOKENIZER, WEIGHTS = FILES = ("icsl.json", "tokenizer.json", "model.safetensors")


@dataclass(frozen=True)
class ModelSpec(NetworkSpec):
    """All of a model but its weights."""

    aligner: Aligner


def save_model(
    folder: Path, spec: ModelSpec, params: Mapping[str, np.ndarray], settings: Mapping[str, Any]
) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "labels": asdict(spec.labels),
        "architecture": asdict(spec.architecture),
        "slot_head": spec.slot_head,
        "splitting": spec.aligner.splitting,
        "max_length": spec.aligner.max_length,
        "settings": settings,
    }
    with atomic.replacing(folder) as partial:
        atomic.write_json(partial / DESCRIPTION, description)
        atomic.write_text(partial / TOKENIZER, spec.aligner.tokenizer.to_str())
        write_tensors(partial / WEIGHTS, params)


def write_tensors(
    path: Path, tensors: Mapping[str, np.ndarray], metadata: dict[str, str] | None = None
) -> None:
    path.touch()
    usual_mode = path.stat().st_mode
    try:
        save_file(
            {name: np.ascontiguousarray(array) for name, array in tensors.items()}, path, metadata
        )
    except SafetensorError as error:
        raise OSError(f"{path} could not be written: {error}") from None
    path.chmod(usual_mode)  # safetensors makes files that only their owner can read.


def read_spec(folder: Path) -> ModelSpec:
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise _damaged(folder, f"it lacks {' and '.join(missing)}")
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if (version := description["format_version"]) > FORMAT_VERSION:
            raise UserError(
                f"{folder} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade icsl-jax."
            )
        labels = description["labels"]
        return ModelSpec(
            Architecture(**description["architecture"]),
            Labels(tuple(labels["intents"]), tuple(labels["slots"]), labels["intent_policy"]),
            description["slot_head"],
            Aligner(_read_tokenizer(folder), description["splitting"], description["max_length"]),
        )
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(
            folder, f"{DESCRIPTION} cannot be read ({type(error).__name__}: {error})"
        ) from None


def read_params(folder: Path, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    try:
        params = load_file(folder / WEIGHTS)
    except SafetensorError as error:
        raise _damaged(folder, f"{WEIGHTS} cannot be read ({error})") from None
    for name, shape in shapes.items():
        if name not in params or params[name].shape != shape:
            raise _damaged(folder, f"{WEIGHTS} has no tensor {name} of shape {shape}")
    return params


def _read_tokenizer(folder: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(folder / TOKENIZER))
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise _damaged(folder, f"{TOKENIZER} cannot be read ({error})") from None


def _damaged(folder: Path, cause: str) -> UserError:
    return UserError(
        f"The model in {folder} is incomplete or damaged: {cause}. Copy or train it again."
    )
