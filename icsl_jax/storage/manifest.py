"""Telling the files that this package wrote from a user's, by how they begin."""

import re
from collections.abc import Iterable
from pathlib import Path

from icsl_jax.errors import UserError

PAGE = '<meta name="generator" content="icsl-jax">| · icsl-jax</title>'.encode()
"""The first release's pages have only the title."""
_HEAD_BYTES = 4096


def is_ours(path: Path, signature: bytes) -> bool:
    """Whether the start of the file has this regular expression. Its dot matches any byte."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(re.search(signature, stream.read(_HEAD_BYTES), re.DOTALL))


def is_foreign(path: Path, signature: bytes) -> bool:
    return path.exists() and not is_ours(path, signature)


def refuse_foreign(paths: Iterable[Path], advice: str, fate: str = "overwritten") -> None:
    if listed := sorted(map(str, paths)):
        raise UserError(
            f"{', '.join(listed)} would be {fate}, and this command did not write "
            f"{'them. Move them' if listed[1:] else 'it. Move it'}, or {advice}."
        )
