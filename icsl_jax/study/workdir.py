"""The folder of a study's runs: whose it is, which runs in it count, and replacing some of them."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from icsl_jax.errors import UserError
from icsl_jax.storage import identity
from icsl_jax.storage.run_folder import RunFolder
from icsl_jax.study.grid import Row
from icsl_jax.system import atomic
from icsl_jax.system.write_errors import writing

_OWNER, _DROPPED, _REPLACING = ".icsl-study.json", ".icsl-dropped.json", ".icsl-replacing.json"


def default_workdir(file: Path, rows: Sequence[Row]) -> Path:
    """`runs/NAME`, unless that is another's."""
    usual, other = identity.RUNS / file.stem, identity.RUNS / distinct_name(file)
    if other.exists() or RunFolder(usual).exists():
        return other
    if owner := owner_of(usual):
        return usual if owner.samefile(file) else other
    return usual if _holds_runs_of(usual, file, rows) else other


def distinct_name(file: Path) -> str:
    """Unlike that of any file in another folder."""
    place = hashlib.sha256(os.fsencode(os.path.relpath(file.resolve()))).hexdigest()
    return f"{file.stem}-{place[:8]}"


def owner_of(workdir: Path) -> Path | None:
    """The study that first ran there, if its file is still in its place."""
    names = _read(workdir / _OWNER)
    return next(filter(Path.is_file, ((workdir / name).resolve() for name in names)), None)


def claim(workdir: Path, file: Path, may_share: bool) -> None:
    if not (owner := owner_of(workdir)):
        _write(workdir / _OWNER, [os.path.relpath(file.resolve(), workdir.resolve())])
    elif not owner.samefile(file) and not may_share:
        raise UserError(
            f"{workdir} holds the runs of the study {os.path.relpath(owner)}, which this one may "
            "not replace. Choose another --workdir."
        )


def runs_in(workdir: Path) -> list[RunFolder]:
    """The folders that lie where a study's cells do."""
    configs = (*workdir.glob("*/seed-*/config.json"), *workdir.glob("*/*/seed-*/config.json"))
    return [RunFolder(path.parent) for path in configs]


def _holds_runs_of(workdir: Path, file: Path, rows: Sequence[Row]) -> bool:
    """With no owner to ask, they are known by the study's recipes, or by its stored results."""
    runs = [run for run in runs_in(workdir) if run.exists()]
    stored = (run.read_config() for run in runs)
    there = {_recipe(identity.settings_of(each), each["hashes"].get("method")) for each in stored}
    wanted = {_recipe(asdict(r.settings), r.method.sha256 if r.method else None) for r in rows}
    if not there or there == wanted or (there <= wanted and not (workdir / "report.html").exists()):
        return True
    # No two trainings take the very same time.
    seconds = {metrics["train"]["seconds"] for run in runs if (metrics := run.read_metrics())}
    with suppress(OSError, ValueError, KeyError, TypeError):  # It may be another program's file.
        variants = json.loads((file.with_suffix("") / "results.json").read_bytes())["variants"]
        return any(r["train"]["seconds"] in seconds for v in variants.values() for r in v["runs"])
    return False


def _recipe(settings: Mapping[str, Any], method: str | None) -> str:
    return json.dumps([identity.recipe(settings) | {"seed": 0}, method], sort_keys=True)


def record_seeds(runs: Iterable[RunFolder]) -> None:
    """Note which runs beside these are of seeds that the study has dropped. None is deleted."""
    paths = {run.path for run in runs}
    for folder in {path.parent for path in paths}:
        names = sorted(path.name for path in folder.glob("seed-*") if path not in paths)
        if names and names != dropped_runs(folder):
            _write(folder / _DROPPED, names)
        elif not names and dropped_runs(folder):
            (folder / _DROPPED).unlink()


def dropped_runs(folder: Path) -> list[str]:
    return _read(folder / _DROPPED)


def successor(run: RunFolder) -> RunFolder:
    """Where `--rerun` trains. It is as deep, since a run stores the way to its command's folder."""
    variant = run.path.parent
    return RunFolder(variant.with_name(f".rerun-{variant.name}") / run.path.name)


def replace_runs(workdir: Path, runs: Collection[RunFolder] = ()) -> None:
    """Put their successors in their places, and finish any such work that was cut off."""
    if runs:
        names = [run.path.relative_to(workdir).as_posix() for run in runs]
        _write(workdir / _REPLACING, names)
    if not (workdir / _REPLACING).is_file():
        return
    for name in _read(workdir / _REPLACING):
        run = RunFolder(workdir / name)
        run.take_over(new := successor(run))
        with suppress(OSError):  # Other seeds are still there.
            new.path.parent.rmdir()
    (workdir / _REPLACING).unlink(missing_ok=True)


def _write(path: Path, names: list[str]) -> None:
    with writing(path.parent):
        atomic.write_json(path, names)


def _read(path: Path) -> list[str]:
    if not os.path.isfile(path):  # noqa: PTH113, since `Path.is_file` raises on a long list of runs
        return []
    try:
        return list(map(str, json.loads(path.read_bytes())))
    except (ValueError, TypeError):
        raise UserError(f"{path} is damaged. Restore it, or delete it.") from None
