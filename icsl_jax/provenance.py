"""Which code, libraries and files a run is made from."""

import hashlib
import platform
import shutil
import subprocess
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from icsl_jax import __version__

_LIBRARIES = (
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "transformers",
    "tokenizers",
    "numpy",
)


def versions() -> dict[str, str]:
    ours = {"icsl_jax": __version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in _LIBRARIES}


def commit() -> str | None:
    """The checkout's commit, with `-dirty` if it was edited. `None` in an installed package."""
    checkout = Path(__file__).parents[1]
    if not ((checkout / ".git").exists() and shutil.which("git")):
        return None
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return (
        subprocess.run(describe, cwd=checkout, capture_output=True, text=True).stdout.strip()
        or None
    )


def files_sha256(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
