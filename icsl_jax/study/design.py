"""A study's file: a base config, its variants, its data sets, and seeds."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icsl_jax.config.keys import Settings
from icsl_jax.config.method_file import Method
from icsl_jax.config.settings import make_settings
from icsl_jax.errors import UserError, suggest
from icsl_jax.metrics.scores import HEADLINE, TITLES
from icsl_jax.storage.run_folder import RunFolder
from icsl_jax.study.grid import BASE, Row, make_rows
from icsl_jax.study.workdir import default_workdir, successor

_KINDS = {str: "text", list: "a list", dict: "a table", list | dict: "a list or a table"}
_KEYS: dict[str, Any] = {
    "description": str,
    "config": str,
    "seeds": list,
    "split": str,
    "choose": str,
    "scores": list,
    "hidden": list,
    "base_name": str,
    "data": list | dict,
    "settings": dict,
    "variants": dict,
    "grid": dict,
    "slurm": dict,
}


@dataclass(frozen=True)
class Cell:
    row: Row
    seed: int
    run: RunFolder
    split: str
    earlier: "Cell | None" = None
    """The cell of the same seed that it starts from."""

    @property
    def stage(self) -> int:
        return self.earlier.stage + 1 if self.earlier else 0

    @property
    def waits(self) -> bool:
        """Whether the model that it starts from has yet to be trained."""
        return bool(self.earlier and not self.earlier.run.read_metrics())

    @property
    def variant(self) -> str:
        return self.row.name

    @property
    def name(self) -> str:
        return f"{self.variant}, seed {self.seed}"

    @property
    def settings(self) -> Settings:
        # A study on dev leaves test unscored, so that no test score can steer it.
        train = replace(self.row.settings.train, score_test=self.split == "test")
        model = self.row.settings.model
        if self.earlier:
            model = replace(model, start_from=str(self.earlier.run.path))
        return replace(self.row.settings, seed=self.seed, model=model, train=train)

    @property
    def method(self) -> Method | None:
        return self.row.method


@dataclass(frozen=True)
class Study:
    name: str
    description: str
    split: str
    choose: str | None
    """The score by which a search on dev picks the winner."""
    scores: list[str]
    cells: list[Cell]
    slurm: Mapping[str, Any]
    workdir: Path
    hidden: Collection[str] = ()
    """The variants that others only start from, which no table shows."""

    def stages(self) -> list["Study"]:
        """Each has the cells that start from those of the one before."""
        numbers = sorted({cell.stage for cell in self.cells})
        return [replace(self, cells=[c for c in self.cells if c.stage == n]) for n in numbers]

    def shown(self) -> "Study":
        return replace(self, cells=[c for c in self.cells if c.row.variant not in self.hidden])

    def on_test(self, variants: Collection[str]) -> "Study":
        """The same runs of these variants, to be scored on test."""
        cells = [replace(cell, split="test") for cell in self.cells if cell.variant in variants]
        return replace(self, split="test", choose=None, cells=cells)

    def afresh(self, variants: Collection[str]) -> "Study":
        """With these variants in other folders, so that their old runs can stay meanwhile."""
        cells = [
            replace(c, run=successor(c.run)) if c.variant in variants else c for c in self.cells
        ]
        return replace(self, cells=cells)


def read_study(path: Path, workdir: Path | None) -> Study:
    """Read and check all of a study, so that a mistake shows before any cell runs."""
    if path.suffix != ".toml":
        raise UserError(f"{path} is not a study. Give a .toml file, such as experiments/demo.toml.")
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
        return _study(content, path, workdir)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Give a study's .toml file.") from None
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _study(content: dict[str, Any], path: Path, workdir: Path | None) -> Study:
    for key, value in content.items():
        if key not in _KEYS:
            raise UserError(f"a study has no key {key}. {suggest(key, list(_KEYS))}")
        if not isinstance(value, _KEYS[key]):
            raise UserError(f"{key} must be {_KINDS[_KEYS[key]]}.")
    if "config" not in content or not content.get("seeds"):
        raise UserError(
            'a study needs a config and seeds, as in config = "demo" and seeds = [0, 1, 2].'
        )
    if (split := content.get("split", "dev")) not in ("dev", "test"):
        raise UserError(f"split cannot be {split!r}. Choose from: dev, test.")
    seeds = [make_settings({"seed": seed}).seed for seed in content["seeds"]]
    if len(set(seeds)) < len(seeds):
        raise UserError("seeds has a seed twice. The same run twice is no evidence.")

    choose = content.get("choose")
    if choose is not None and split != "dev":
        raise UserError('choose picks a winner on dev, and then scores test. Set split = "dev".')
    scores = list(dict.fromkeys(map(str, content.get("scores") or HEADLINE)))
    scores += [choose] if choose and choose not in scores else []
    rows = make_rows(content, path)
    may_add_scores = any(row.method and "metrics" in row.method.hooks for row in rows)
    for name in scores:
        if name not in TITLES and not may_add_scores:
            raise UserError(f"there is no score {name}. {suggest(name, list(TITLES))}")
    workdir = workdir or default_workdir(path, rows)
    cells = _cells(rows, seeds, workdir, split)
    hidden = set(map(str, content.get("hidden", ())))
    if others := hidden - {c.earlier.row.variant for c in cells if c.earlier}.difference([BASE]):
        raise UserError(f"hidden has {min(others)}, which is no variant that another starts from.")
    description, slurm = content.get("description", ""), content.get("slurm", {})
    return Study(path.stem, description, split, choose, scores, cells, slurm, workdir, hidden)


def _cells(rows: Sequence[Row], seeds: Sequence[int], workdir: Path, split: str) -> list[Cell]:
    by_name = {row.name: row for row in rows}

    def cell(row: Row, seed: int, later: tuple[str, ...] = ()) -> Cell:
        if row.name in later:
            raise UserError(f"{row.name} starts from itself, by way of model.start_from.")
        start = next((by_name[name] for name in row.starts_from if name in by_name), None)
        if row.starts_from and not start:
            raise UserError(f"{row.name} starts from {row.starts_from[0]}, which the study lacks.")
        earlier = cell(start, seed, (*later, row.name)) if start else None
        return Cell(row, seed, RunFolder(workdir / row.folder / f"seed-{seed}"), split, earlier)

    return [cell(row, seed) for row in rows for seed in seeds]
