"""Hashes that say which content a file has, and checksums that find damage to stored arrays."""

import hashlib
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np


def files_sha256(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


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
