"""`icsl runs`."""

import argparse
import json
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from icsl_jax.errors import UserError, printable
from icsl_jax.metrics.scores import HEADLINE, SERVED, has_out_of_scope, percent
from icsl_jax.storage.identity import settings_of
from icsl_jax.storage.provenance import other_versions
from icsl_jax.storage.run_folder import RunFolder
from icsl_jax.storage.run_metrics import scores_not_in_train, was_interrupted

logger = logging.getLogger(__name__)


def run_runs(options: argparse.Namespace) -> None:
    if not Path(options.folder).is_dir():
        raise UserError(f"{options.folder} is not a folder. Give one that holds runs.")
    runs = [run for run in map(_describe, _candidates(Path(options.folder))) if run]
    every = [run["settings"] for run in runs if run["settings"]]
    keys = dict.fromkeys(key for settings in every for key in settings)
    differing = [key for key in keys if len({settings.get(key) for settings in every}) > 1]
    for run in runs:
        run["settings"] = {key: run["settings"][key] for key in differing if key in run["settings"]}
    if options.json:
        print(json.dumps(runs, ensure_ascii=False))
    elif runs:
        _print(runs)
    else:
        print(f"There are no runs below {options.folder}.")


def _candidates(folder: Path) -> Iterator[RunFolder]:
    """A link to a run counts, but nothing is looked for below it."""
    for parent, names, _ in os.walk(folder):
        names.sort()
        links = [path for name in names if (path := Path(parent, name)).is_symlink()]
        yield from map(RunFolder, [Path(parent), *links])


def _describe(run: RunFolder) -> dict[str, Any] | None:
    try:
        if not run.exists():
            return None
        config, metrics = run.read_config(), run.read_metrics() or {}
        settings, is_other = settings_of(config), bool(other_versions(config))
        state = "finished" if metrics else "running" if run.is_locked() else "unfinished"
    except (UserError, OSError) as error:
        if not os.path.exists(run.log):  # noqa: PTH110, since `Path.exists` raises if it is barred
            return None  # Another program's config.json.
        logger.warning("%s", error)
        settings, metrics, state, is_other = {}, {}, "damaged", False
    scores = {}
    for split in ("dev", "test"):
        scores[split] = metrics.get(split)
        scores[f"{split}_not_in_train"] = scores_not_in_train(metrics, split)
    return {
        "path": str(run.path),
        "state": state,
        **scores,
        "stopped_early": bool(metrics) and was_interrupted(metrics),
        "other_source": is_other,
        "settings": settings,
        "bytes": _size(run.path),
    }


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # A run that is training replaces its files.
                size += Path(parent, name).lstat().st_size
    return size


def _print(runs: list[dict[str, Any]]) -> None:
    """A line for each run, however long. Fitting a table to the terminal would break the paths."""
    columns = ("dev", "dev_not_in_train", "test", "test_not_in_train")
    splits = [split for split in columns if any(run[split] for run in runs)]
    is_served = has_out_of_scope(run[split] or {} for run in runs for split in splits)
    shown = (SERVED, *HEADLINE) if is_served else HEADLINE
    rows = [["run", "state", *splits, f"{'MB':>7}", "keys that differ"]]
    for run in runs:
        scores = (
            " ".join(f"{percent((run[split] or {}).get(score)):>6}" for score in shown)
            for split in splits
        )
        keys = " ".join(f"{key}={value}" for key, value in run["settings"].items())
        size = f"{run['bytes'] / 1e6:7,.1f}"
        state = "stopped early" if run["stopped_early"] else run["state"]
        state += " †" if run["other_source"] else ""
        rows.append([printable(run["path"]), state, *scores, size, printable(keys)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if splits:
        first = "served accuracy, " if is_served else ""
        print(f"The scores are {first}intent accuracy, slot F1 and sentence accuracy.")
    if any(run["other_source"] for run in runs):
        print("† Another version of the code trained this run.")
