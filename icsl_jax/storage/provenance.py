"""The code that trained a run, and whether that is the code which is running now."""

import ast
import hashlib
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from icsl_jax import __version__
from icsl_jax.system.hardware import cpu_name

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = (
    *("jax", "jaxlib", "flax", "optax", "orbax-checkpoint"),
    *("transformers", "tokenizers", "numpy"),
)
_CANNOT_MOVE_A_SCORE = ("cli", "configs", "export", "report", "serve", "study")
"""A wheel has the configs inside the package, and a run's settings are recorded anyway."""
_FILES = {
    path.relative_to(_PACKAGE).as_posix(): path.read_bytes()
    for path in _PACKAGE.rglob("*.*")
    # Not bytecode, nor an editor's own files, such as .#loss.py and loss.py~.
    if re.fullmatch(r"[\w-]+\.(?!md$)\w+", path.name)
    and path.is_file()
    and path.relative_to(_PACKAGE).parts[0] not in _CANNOT_MOVE_A_SCORE
}
"""Its code and its data, bar the READMEs. They are read on import, as later edits do not run."""
Config = Mapping[str, Any]
"""A run's config.json, or its entry in a study's results."""


@cache
def source() -> str:
    """A hash of the package's files, without its code's comments, docstrings and formatting."""
    digest = hashlib.sha256()
    for name, content in sorted(_FILES.items()):
        code = b"\n".join(content.splitlines()).hex()  # Git may change the line endings.
        if name.endswith(".py"):
            with suppress(SyntaxError):  # A draft that nothing imports.
                code = " ".join(_tokens(ast.parse(content)))
        digest.update(f"{name}\0{code}\0".encode())
    return digest.hexdigest()[:16]


def _tokens(tree: ast.AST) -> Iterator[str]:
    """Unlike `ast.dump`, they are alike in every version of Python, which adds empty fields."""
    waiting: list[object] = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Constant):
            yield ascii(node.value)
        elif isinstance(node, ast.JoinedStr):  # Python 3.12 puts empty parts in some f-strings.
            waiting.append([part for part in node.values if getattr(part, "value", None) != ""])
        elif isinstance(node, ast.AST):
            yield type(node).__name__
            for name in node._fields:
                if name != "ctx" and (value := getattr(node, name, None)):
                    waiting += [value, name]
        elif isinstance(node, list):
            items = [item for item in node if not _is_comment(item)]
            yield str(len(items))
            waiting += items
        else:
            yield str(node)


def _is_comment(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def record() -> dict[str, Any]:
    """What a run that begins now stores."""
    return {"commit": commit(), "sources": [source()], "versions": versions(), "cpu": cpu_name()}


def record_resuming(config: Config) -> dict[str, Any]:
    """What changes in a run's config.json as this code adds steps to it."""
    if source() in config["sources"]:
        return {}
    later = config.get("later_versions", {}) | {source(): __version__}
    return {"sources": [*config["sources"], source()], "later_versions": later}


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


def other_versions(config: Config) -> set[str]:
    """The version of each source, other than the present one, that has trained this run."""
    later, first = config.get("later_versions", {}), config["versions"]["icsl_jax"]
    return {later.get(each, first) for each in config["sources"] if each != source()}


def is_edited(config: Config) -> bool:
    """Whether other code of this very version has trained it, which takes an edit."""
    return __version__ in other_versions(config)


def describe_other_code(config: Config) -> str:
    """Empty if the present code alone has trained it."""
    return " and ".join(
        "icsl_jax before its last edit" if each == __version__ else f"icsl_jax {each}"
        for each in sorted(other_versions(config))
    )


def all_sources(runs: Sequence[Config]) -> set[str]:
    return {each for run in runs for each in run["sources"]}


def mixes_sources(runs: Sequence[Config]) -> bool:
    """Whether more than one version of the package, or of a method file, trained these runs."""
    return len(all_sources(runs)) > 1 or len({run["hashes"].get("method") for run in runs}) > 1
