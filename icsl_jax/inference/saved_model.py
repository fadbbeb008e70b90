"""The model folder: weights, tokenizer and labels, which work alone and anywhere."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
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
from icsl_jax.inference.confidence import Calibration
from icsl_jax.labels import Labels

FORMAT_VERSION = 1
DESCRIPTION, TOKENIZER, WEIGHTS = "icsl.json", "tokenizer.json", "model.safetensors"
GRAPH = "model.onnx"
"""An export has this in place of the weights."""
CARD = "README.md"


@dataclass(frozen=True)
class ModelSpec(NetworkSpec):
    """All of a model but its weights."""

    aligner: Aligner
    calibration: Calibration = field(default_factory=Calibration)
    synonyms: Mapping[str, str] = field(default_factory=dict)


def save_model(
    folder: Path, spec: ModelSpec, params: Mapping[str, np.ndarray], settings: Mapping[str, Any]
) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "labels": asdict(spec.labels),
        "architecture": asdict(spec.architecture),
        "slot_head": spec.slot_head,
        "pooling": spec.pooling,
        "system": spec.system,
        "splitting": spec.aligner.splitting,
        "max_length": spec.aligner.max_length,
        "calibration": asdict(spec.calibration),
        "synonyms": dict(spec.synonyms),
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


def is_export(folder: Path) -> bool:
    return (folder / GRAPH).is_file() and not (folder / WEIGHTS).is_file()


def files(folder: Path) -> list[Path]:
    """What a whole model holds."""
    return [
        folder / name for name in (DESCRIPTION, TOKENIZER, GRAPH if is_export(folder) else WEIGHTS)
    ]


def read_description(folder: Path) -> dict[str, Any]:
    if missing := [path.name for path in files(folder) if not path.is_file()]:
        raise damaged(folder, f"it lacks {' and '.join(missing)}")
    with _reading_description(folder):
        description: dict[str, Any] = json.loads((folder / DESCRIPTION).read_bytes())
        if (version := description["format_version"]) > FORMAT_VERSION:
            raise UserError(
                f"{folder} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade icsl-jax."
            )
    return description


def read_spec(folder: Path) -> ModelSpec:
    description = read_description(folder)
    with _reading_description(folder):
        labels, system = description["labels"], description["system"]
        splitting, max_length = description["splitting"], description["max_length"]
        return ModelSpec(
            Architecture(**description["architecture"]),
            Labels(
                tuple(labels["intents"]),
                tuple(labels["slots"]),
                labels["intent_policy"],
                labels["most_intents"],
            ),
            description["slot_head"],
            description["pooling"],
            system,
            Aligner(_read_tokenizer(folder), splitting, max_length, system == "intent_gating"),
            Calibration(**description["calibration"]),
            description["synonyms"],
        )


@contextmanager
def _reading_description(folder: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError) as error:
        cause = f"{DESCRIPTION} cannot be read ({type(error).__name__}: {error})"
        raise damaged(folder, cause) from None


def read_params(folder: Path, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    if is_export(folder):
        raise UserError(f"{folder} is an export. Give the model that it was made from.")
    try:
        params = load_file(folder / WEIGHTS)
    except SafetensorError as error:
        raise damaged(folder, f"{WEIGHTS} cannot be read ({error})") from None
    for name, shape in shapes.items():
        if name not in params or params[name].shape != shape:
            raise damaged(folder, f"{WEIGHTS} has no tensor {name} of shape {shape}")
    return params


def _read_tokenizer(folder: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(folder / TOKENIZER))
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise damaged(folder, f"{TOKENIZER} cannot be read ({error})") from None


def damaged(folder: Path, cause: str) -> UserError:
    return UserError(
        f"The model in {folder} is incomplete or damaged: {cause}. Copy or train it again."
    )
