"""Config files: `ml_collections` files that state what differs from the defaults."""

import runpy
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from icsl_jax.config.keys import Settings
from icsl_jax.config.method_file import resolve_method
from icsl_jax.config.settings import check_value, flatten, make_settings
from icsl_jax.errors import UserError, describe_failure

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the checkout's configs/ inside the package.
NAMED_CONFIGS = (
    _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
)


def default_config() -> ConfigDict:
    """Every key at its default. Keys and values are checked when the config is used."""
    return ConfigDict(asdict(Settings()), type_safe=False)


def load_config(file_or_name: str | Path, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """A config file, or one of the package's own by name, with overrides under dotted keys."""
    settings, _ = resolve_method(read_config(file_or_name, overrides or {}))
    return ConfigDict(asdict(settings), type_safe=False)


def read_config(file_or_name: str | Path, overrides: Mapping[str, Any]) -> Settings:
    """The same, without running the method file that it may name."""
    return make_settings(read_keys(file_or_name) | flatten(overrides))


def read_keys(file_or_name: str | Path) -> dict[str, Any]:
    """Those that a config file sets, dotted."""
    path = _find(str(file_or_name))
    try:
        return {key: check_value(key, value) for key, value in flatten(_run(path)).items()}
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _find(file_or_name: str) -> Path:
    if Path(file_or_name).is_file():
        return Path(file_or_name)
    named = {path.stem: path for path in sorted(NAMED_CONFIGS.glob("[!_]*.py"))}
    if file_or_name not in named:
        raise UserError(
            f"There is no config file {file_or_name}. Give a file, or one of: {', '.join(named)}."
        )
    return named[file_or_name]


def _run(path: Path) -> Any:
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        config = get_config() if get_config else None
    except UserError:
        raise
    except Exception as error:
        raise UserError(describe_failure(error, path)) from None
    if not hasattr(config, "items"):
        raise UserError("a config file must define get_config(), which returns a ConfigDict.")
    return config
