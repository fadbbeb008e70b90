"""An adapter's file, which names the encoder that it fits by the checksum of its weights."""

from pathlib import Path

import numpy as np

from icsl_jax.config.keys import BUILT_IN_ADAPTER
from icsl_jax.errors import UserError
from icsl_jax.model.encoders.pretrained import Pretrained, weight_files
from icsl_jax.model.spec import ADAPTER_FILE, Params
from icsl_jax.system.checksums import (
    DamagedFileError,
    files_sha256,
    read_metadata,
    read_tensors,
    write_tensors,
)

_BASE = "base_sha256"


def find_adapter(name: str) -> Path:
    """`name` is `model.adapter`: ours, a file, or the run that made one."""
    if name == BUILT_IN_ADAPTER:
        return Path(__file__).with_name(f"{name}.safetensors")
    if not (path := Path(name, ADAPTER_FILE) if Path(name).is_dir() else Path(name)).is_file():
        raise UserError(
            f"model.adapter: {path} does not exist. Give {BUILT_IN_ADAPTER}, an adapter's file, or "
            "a finished run that had data.label_sets."
        )
    return path


def fits(name: str, encoder: Pretrained) -> bool:
    path = find_adapter(name)
    try:
        base = read_metadata(path).get(_BASE)
    except DamagedFileError as error:
        raise UserError(f"model.adapter: {error}. Copy it again.") from None
    if not base:
        raise UserError(f"model.adapter: {path} is not an adapter. Give a run's {ADAPTER_FILE}.")
    return base == _checksum(encoder)


def read_adapter(name: str, encoder: Pretrained) -> Params:
    if not fits(name, encoder):
        raise UserError(
            f"The adapter {name} was made for other weights than model.encoder has. Name the "
            'encoder that it was made for, or set model.adapter="".'
        )
    try:
        return {
            n: array.astype(np.float32) for n, array in read_tensors(find_adapter(name)).items()
        }
    except DamagedFileError as error:
        raise UserError(f"model.adapter: {error}. Copy it again.") from None


def write_adapter(path: Path, adapter: Params, encoder: Pretrained) -> None:
    halved = {name: np.asarray(array, np.float16) for name, array in adapter.items()}
    write_tensors(path, halved, {_BASE: _checksum(encoder)})


def _checksum(encoder: Pretrained) -> str:
    return files_sha256(weight_files(encoder.folder))
