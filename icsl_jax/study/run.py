"""A study from its file to its tables: `icsl study`, and `icsl_jax.run_study`."""

import logging
import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icsl_jax.errors import UserError, raise_problems, require_extra
from icsl_jax.study import launch
from icsl_jax.study.cells import (
    CellData,
    changed_meanwhile,
    check_cells,
    check_encoders,
    discard_outdated,
    find_rerun,
)
from icsl_jax.study.custom_scores import find_custom_scores
from icsl_jax.study.design import Study, read_study
from icsl_jax.study.outputs import check_outputs, replace_outputs, write_outputs
from icsl_jax.study.results import Results, collect
from icsl_jax.study.summary import winners
from icsl_jax.study.workdir import claim, distinct_name, owner_of, record_seeds, replace_runs

logger = logging.getLogger(__name__)
MOST_CELLS_PER_DEVICE = 32


@dataclass(frozen=True)
class Outcome:
    content: dict[str, Any]
    """That of results.json, with a search's results on test under `test`. Or a dry run's list."""
    failures: list[str]
    folder: Path
    report: Path


def run_study(
    file: str | os.PathLike[str],
    workdir: str | os.PathLike[str] | None = None,
    *,
    dry_run: bool = False,
    rerun: str | Collection[str] = (),
    slurm: bool = False,
    cells_per_device: int = 1,
    trust_code: bool = False,
    reuse: bool = False,
) -> dict[str, Any]:
    """Run the cells that are missing, write the tables, and return what results.json holds.

    If a cell fails, the others still run and are tabulated, and then `UserError` is raised.
    """
    names = [rerun] if isinstance(rerun, str) else rerun
    outcome = execute_study(
        file, workdir, dry_run, names, slurm, cells_per_device, trust_code, reuse
    )
    raise_problems(outcome.failures)
    return outcome.content


def execute_study(
    file: str | os.PathLike[str],
    workdir: str | os.PathLike[str] | None,
    dry_run: bool,
    rerun: Collection[str],
    slurm: bool,
    cells_per_device: int,
    trust_code: bool,
    reuse: bool,
) -> Outcome:
    if not 1 <= cells_per_device <= MOST_CELLS_PER_DEVICE:
        raise UserError(f"--cells-per-device must be from 1 to {MOST_CELLS_PER_DEVICE}.")
    if slurm and cells_per_device > 1:
        raise UserError("Slurm decides where cells run. Leave out --cells-per-device or --slurm.")
    file = Path(file)
    study, cell_data = read_study(file, Path(workdir) if workdir else None), CellData()
    is_guest = (owner := owner_of(study.workdir)) and not owner.samefile(file)
    folder = file.with_suffix("")
    report = study.workdir / f"{distinct_name(file) if is_guest else 'report'}.html"
    has_curve, afresh = any(cell.row.size for cell in study.cells), find_rerun(study, rerun)
    replace_runs(study.workdir)
    check_outputs(folder, report, has_curve)
    check_outputs(folder / "test", None, has_curve, will_write=bool(study.choose))
    check_cells(study, cell_data, afresh, reuse)
    check_encoders(cell for cell in study.cells if cell.variant in afresh)
    custom_scores = find_custom_scores(study, cell_data)
    if dry_run:
        return Outcome(_list_cells(study, cell_data, afresh), [], folder, report)
    require_extra("study", *(("matplotlib", "submitit") if slurm else ("matplotlib",)))
    claim(study.workdir, file, may_share=bool(workdir) and not afresh)
    if not is_guest:
        record_seeds(cell.run for cell in study.cells)

    def complete(part: Study) -> dict[str, str]:
        """Gives the reason for each cell that does not finish."""
        waiting = [cell for cell in part.cells if not cell_data.is_finished(cell)]
        failed = launch.run_cells(
            part, waiting, cell_data.is_finished, slurm, trust_code, cells_per_device
        )
        for cell in waiting:
            if change := changed_meanwhile(cell, cell_data, reuse):
                failed.setdefault(cell.name, change)
        return failed

    def tabulate(part: Study, left_out: Collection[str]) -> Results:
        has_results = any(cell.name not in left_out for cell in part.cells)
        return collect(part, cell_data, left_out, custom_scores) if has_results else {}

    failed, left_out = dict[str, str](), set[str]()
    for number, stage in enumerate(study.stages()):
        stuck = [c for c in stage.cells if c.earlier and c.earlier.name in left_out]
        failed |= {cell.name: "the run that it starts from has not finished." for cell in stuck}
        ready = replace(stage, cells=[cell for cell in stage.cells if cell not in stuck])
        if number:  # What these cells start from has only now been trained.
            check_cells(ready, cell_data := CellData(), afresh, reuse)
        under_way = ready.afresh(afresh)
        discard_outdated([cell for cell in under_way.cells if cell.variant in afresh], cell_data)
        failed |= complete(under_way)
        # New runs that have not replaced the old ones are nowhere for `compare` to read.
        left_out |= {*failed, *_replace_old_runs(stage, afresh, failed)}
    results = tabulate(study.shown(), left_out)
    # A winner among some of the cells might not be the winner, and test would have been seen.
    chosen = winners(results, study.choose) if study.choose and not failed else {}
    if chosen:
        results["winners"] = chosen
    replace_outputs(folder, report, results, study)
    problems = []
    if chosen:
        logger.info("Best on dev by %s: %s.", study.choose, "; ".join(chosen.values()))
        best = study.on_test({*chosen, *chosen.values()})
        if on_test := tabulate(best, failed := complete(best)):
            write_outputs(folder / "test", None, on_test)
            results = results | {"test": on_test}
    elif study.choose and not failed:
        problems = [f"No variant has a {study.choose} on dev, so none can win. Change `choose`."]
    problems += [f"{name} failed: {reason}" for name, reason in failed.items()]
    return Outcome(results, problems, folder, report)


def _replace_old_runs(study: Study, afresh: Collection[str], failed: Collection[str]) -> set[str]:
    """All or none, so that no row holds both old runs and new. Gives the cells that stay old."""
    cells = [cell for cell in study.cells if cell.variant in afresh]
    if any(cell.name in failed for cell in cells):
        logger.info("The old runs stay, until the same command has finished all the new ones.")
        return {cell.name for cell in cells}
    for cell in cells:
        if cell.run.exists():  # A user may have put files there during the hours of training.
            cell.run.check_can_clear(cell.settings.train, with_method=bool(cell.method))
    replace_runs(study.workdir, [cell.run for cell in cells])
    return set()


def _list_cells(study: Study, cell_data: CellData, afresh: Collection[str]) -> dict[str, Any]:
    states = [(c, "afresh" if c.variant in afresh else cell_data.state(c)) for c in study.cells]
    check_encoders(cell for cell, state in states if state in ("new", "cut off"))
    listed = [{"cell": c.name, "state": state, "folder": str(c.run.path)} for c, state in states]
    return {"cells": listed}
