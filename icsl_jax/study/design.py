"""A study's file: a base config, its variants, and seeds."""

import itertools
import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icsl_jax.config.files import read_config
from icsl_jax.config.method_file import MethodFile, resolve_method
from icsl_jax.config.settings import Settings, flatten, make_settings
from icsl_jax.errors import UserError, suggest
from icsl_jax.runs.folder import RunFolder

BASE = "base"
MOST_CELLS = 10_000
_KEYS = {
    "description": str,
    "config": str,
    "seeds": list,
    "split": str,
    "settings": dict,
    "variants": dict,
    "grid": dict,
    "slurm": dict,
}


@dataclass(frozen=True)
class Cell:
    variant: str
    settings: Settings
    run: RunFolder
    method: MethodFile | None

    @property
    def name(self) -> str:
        return f"{self.variant}, seed {self.settings.seed}"


@dataclass(frozen=True)
class Study:
    name: str
    description: str
    split: str
    cells: list[Cell]
    slurm: Mapping[str, Any]
    workdir: Path


def read_study(path: Path, workdir: Path | None) -> Study:
    """Read and check all of a study, so that a mistake shows before any cell runs."""
    if path.suffix != ".toml":
        raise UserError(f"{path} is not a study. Give a .toml file, such as experiments/demo.toml.")
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
        return _study(content, path, workdir or Path("runs") / path.stem)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Give a study's .toml file.") from None
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _study(content: dict[str, Any], path: Path, workdir: Path) -> Study:
    for key, value in content.items():
        if key not in _KEYS:
            raise UserError(f"a study has no key {key}. {suggest(key, list(_KEYS))}")
        if not isinstance(value, _KEYS[key]):
            raise UserError(
                f"{key} must be { {str: 'text', list: 'a list', dict: 'a table'}[_KEYS[key]] }."
            )
    if "config" not in content or not content.get("seeds"):
        raise UserError(
            'a study needs a config and seeds, as in config = "demo" and seeds = [0, 1, 2].'
        )
    if (split := content.get("split", "dev")) not in ("dev", "test"):
        raise UserError(f"split cannot be {split!r}. Choose from: dev, test.")
    seeds = [make_settings({"seed": seed}).seed for seed in content["seeds"]]
    if len(set(seeds)) < len(seeds):
        raise UserError("seeds has a seed twice. The same run twice is no evidence.")

    cells, folders = [], set()
    for variant, changes in _variants(content, len(seeds)).items():
        folder = re.sub(r"[^\w.=+-]+", "_", variant).strip("._").lower()
        if not folder or folder in folders:
            raise UserError(f"the variant {variant!r} would have no folder of its own. Rename it.")
        folders.add(folder)
        overrides = flatten(content.get("settings", {})) | changes
        if "seed" in overrides:
            raise UserError("give seeds in the list `seeds`, not as a setting.")
        config = str(overrides.pop("config", content["config"]))
        if overrides.get("method.path"):
            overrides["method.path"] = _beside(path, str(overrides["method.path"]))
        base, method = resolve_method(read_config(_beside(path, config), overrides))
        cells += [
            Cell(
                variant,
                replace(base, seed=seed),
                RunFolder(workdir / folder / f"seed-{seed}"),
                method,
            )
            for seed in seeds
        ]
    return Study(
        path.stem, content.get("description", ""), split, cells, content.get("slurm", {}), workdir
    )


def _beside(study: Path, name: str) -> str:
    """The file of that name beside the study's, if there is one."""
    return str(study.parent / name) if (study.parent / name).is_file() else name


def _variants(content: dict[str, Any], seeds: int) -> dict[str, dict[str, Any]]:
    """Each variant's changes, the base's first."""
    variants: dict[str, dict[str, Any]] = {BASE: {}}
    for name, changes in content.get("variants", {}).items():
        if name == BASE or not isinstance(changes, dict):
            raise UserError(
                f"the variant {name} must be a table, such as [variants.crf], and not be named "
                f'"{BASE}".'
            )
        variants[name] = flatten(changes)
    grid = flatten(content.get("grid", {}))
    if not all(isinstance(values, list) and values for values in grid.values()):
        raise UserError("each key of the grid needs a list of values, as in train.epochs = [3, 6].")
    if (len(variants) + math.prod(map(len, grid.values()))) * seeds > MOST_CELLS:
        raise UserError(
            f"it has more than {MOST_CELLS:,} cells, which is the limit. Make the grid smaller."
        )
    for point in itertools.product(*grid.values()) if grid else ():
        changes = dict(zip(grid, point, strict=True))
        variants[
            " ".join(f"{key.rpartition('.')[2]}={value}" for key, value in changes.items())
        ] = changes
    return variants
