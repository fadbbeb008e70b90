"""Which code and libraries a run is made from."""

import hashlib
import platform
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from icsl_jax import __version__
from icsl_jax.system.hardware import cpu_name

_PACKAGE = Path(__file__).parents[1]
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


def describe() -> dict[str, Any]:
    return {"commit": commit(), "sources": [SOURCE], "versions": versions(), "cpu": cpu_name()}


def versions() -> dict[str, str]:
    ours = {"icsl_jax": __version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in _LIBRARIES}


def commit() -> str | None:
    """The checkout's commit, with `-dirty` if it was edited. `None` in an installed package."""
    checkout = _PACKAGE.parent
    if not ((checkout / ".git").exists() and shutil.which("git")):
        return None
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return (
        subprocess.run(describe, cwd=checkout, capture_output=True, text=True).stdout.strip()
        or None
    )


def all_sources(runs: Sequence[Mapping[str, Any]]) -> set[str]:
    return {source for run in runs for source in run["sources"]}


def mixes_sources(runs: Sequence[Mapping[str, Any]]) -> bool:
    """Whether more than one version of the package, or of a method file, trained these runs."""
    return len(all_sources(runs)) > 1 or len({run["hashes"].get("method") for run in runs}) > 1


def is_current(config: Mapping[str, Any]) -> bool:
    return config["sources"] == [SOURCE]


def _hash_source() -> str:
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(_PACKAGE).as_posix() for path in _PACKAGE.rglob("*.py")):
        # A wheel has the configs inside the package, and a run's settings are recorded anyway.
        # An editor's lock file, such as .#loss.py, is no module.
        if not name.startswith("configs/") and Path(name).stem.isidentifier():
            digest.update(name.encode() + b"\0" + (_PACKAGE / name).read_bytes())
    return digest.hexdigest()[:16]


SOURCE = _hash_source()
"""A hash of the package's Python files. It is taken on import, as later edits do not run."""
