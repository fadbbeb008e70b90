"""Settings as a model, an export and a study's results give them: with no local path.

A file keeps its own name. A folder's name is often a client's or a project's, and is left out.
"""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from icsl_jax.config.keys import BUILT_IN_ADAPTER, Settings
from icsl_jax.config.method_file import listed_paths
from icsl_jax.config.method_inputs import IMPORTED, find_paths
from icsl_jax.config.settings import flatten, is_method_key, is_path_key, make_settings
from icsl_jax.data import sources
from icsl_jax.system import hub

LOCAL = "<local>"
STAGE = "@"
"""In a study, it comes before the name of the variant that another starts from."""
_MODEL_KEYS = ("model.encoder", "model.start_from", "distil.teacher")
_OUR_ADAPTER = ("model.adapter", BUILT_IN_ADAPTER)
_PATH = re.compile(r"~?(/[\w .-]+){2,}/?|([\w .-]+/)+[\w -]+(\.[a-z]+)+")
"""A method's value that is a path by its looks, though the file may be gone."""


def without_paths(settings: Mapping[str, Any]) -> Settings:
    keys = flatten(settings)
    beside = [path.parent for path in listed_paths(keys.get("method.path", ""))]
    return make_settings({key: shared(key, value, beside) for key, value in keys.items()})


def shared(key: str, value: Any, beside: Sequence[Path] = (Path(),)) -> Any:
    """The value itself, unless it is a local path. `beside` has the folders of the method."""
    if not isinstance(value, str) or not value or (key, value) == _OUR_ADAPTER:
        return value
    is_there = os.path.exists(value)  # noqa: PTH110, since `Path.exists` raises on a long text
    if key in _MODEL_KEYS:
        if "," in value and not is_there:
            return ",".join(shared(key, each.strip()) for each in value.split(","))
        is_on_hub = hub.is_hub_id(value) and not is_there and not value.startswith("runs/")
        return value if is_on_hub or (value.startswith(STAGE) and not is_there) else LOCAL
    if key.startswith(("method.", "data.label_sets")) and "," in value and not is_there:
        return ",".join(shared(key, each, beside) for each in value.split(","))
    if is_method_key(key):
        is_found = any(find_paths(key, value.strip(), folder) for folder in beside)
        is_local = is_found or bool(_PATH.fullmatch(value.strip()))
    else:
        is_local = (is_path_key(key) or key == "method.path") and not sources.is_name(value)
    if not is_local:
        return value
    path = PurePath(value.strip())
    return f"{LOCAL}/{path.name}" if path.suffix and not os.path.isdir(path) else LOCAL  # noqa: PTH112


def shared_hashes(hashes: Mapping[str, str]) -> dict[str, str]:
    """A run's, with one in place of all those that are named by a path."""
    named = sorted(each for each in hashes.items() if each[0].startswith(IMPORTED))
    others = {name: value for name, value in hashes.items() if not name.startswith(IMPORTED)}
    together = hashlib.sha256(ascii(named).encode()).hexdigest()
    return others | {IMPORTED.strip(): together} if named else others


def is_hidden(value: object) -> bool:
    return isinstance(value, str) and value.startswith(LOCAL)
