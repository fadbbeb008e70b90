"""Hashes of files, and checksums that find damage to stored arrays, as in safetensors files."""

import errno
import hashlib
import time
import zlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from icsl_jax.system.write_errors import WriteError, no_room_in


def files_sha256(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        status = path.stat()
        # A file that has only just changed could change again within one tick of its clock.
        is_settled = time.time() - max(status.st_mtime, status.st_ctime) > _SETTLED_SECONDS
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        digest.update((_remembered if is_settled else _sha256)(path.resolve(), version))
    return digest.hexdigest()


def _sha256(path: Path, version: tuple[int, ...]) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


_remembered = lru_cache(maxsize=256)(_sha256)
"""Every cell of a study would otherwise hash the same encoder."""
_SETTLED_SECONDS = 3


def arrays_crc32(arrays: Mapping[str, np.ndarray]) -> int:
    """Over names and values. CRC-32 finds accidents, and is several times as fast as SHA-256."""
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(name.encode(), checksum)
        checksum = zlib.crc32(np.ravel(arrays[name]).view(np.uint8).data, checksum)
    return checksum


def file_crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as stream:
        while chunk := stream.read(2**20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


_CHECKSUM = "icsl_crc32"


class DamagedFileError(Exception):
    """Its reader knows what the file is for, and so what to advise."""


def write_tensors(
    path: Path, tensors: Mapping[str, np.ndarray], metadata: Mapping[str, str] | None = None
) -> None:
    contiguous = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    path.touch()
    usual_mode = path.stat().st_mode
    try:
        save_file(contiguous, path, {**(metadata or {}), _CHECKSUM: str(arrays_crc32(contiguous))})
    except SafetensorError as error:
        raise WriteError(path, no_room_in(error) or errno.EIO) from None
    path.chmod(usual_mode)  # safetensors makes files that only their owner can read.


def read_metadata(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, framework="numpy") as stored:
            return stored.metadata() or {}
    except (SafetensorError, FileNotFoundError) as error:
        raise DamagedFileError(f"{path.name} cannot be read ({error})") from None


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """A file with no checksum, such as one that another tool wrote, is taken as it is."""
    expected = read_metadata(path).get(_CHECKSUM)
    tensors = load_file(path)
    if expected not in (None, str(arrays_crc32(tensors))):
        raise DamagedFileError(f"{path.name} does not match its checksum")
    return tensors


def holds_tensors(path: Path, tensors: Mapping[str, np.ndarray]) -> bool:
    """It reads one at a time, and so needs no room for a second copy."""
    try:
        with safe_open(path, framework="numpy") as stored:
            return set(stored.keys()) == tensors.keys() and all(
                np.array_equal(stored.get_tensor(name), array) for name, array in tensors.items()
            )
    except SafetensorError:
        return False
