"""The links between a study's report and its runs'. All are relative, and none leads nowhere."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from icsl_jax.errors import UserError
from icsl_jax.report.backlinks import backlink, backlinks_in, with_backlinks
from icsl_jax.storage.run_folder import ANOTHER_WORKDIR, RunFolder
from icsl_jax.study.design import Cell, Study
from icsl_jax.study.grid import BASE
from icsl_jax.study.workdir import runs_in

Links = dict[tuple[str, int], str]
"""From the study's report to each run's, by its variant and seed."""


def links_to_runs(cells: Iterable[Cell], report: Path) -> Links:
    return {
        (cell.variant, cell.seed): quote(_way(report, cell.run.report))
        for cell in cells
        if cell.run.report.is_file()
    }


def link_back(study: Study, report: Path) -> None:
    """Make the study's runs lead to `report` if it is there, and no other run in its folder."""
    variants = {cell.run.path: _title(cell) for cell in study.cells} if report.is_file() else {}
    for run in runs_in(study.workdir):
        # The tables matter more than a link in a run that is in use, damaged or not ours to write.
        with suppress(UserError, OSError):
            if _relinked(run, report, study.name, variants.get(run.path)):
                with run.locked():
                    if page := _relinked(run, report, study.name, variants.get(run.path)):
                        run.manifest.write({run.report: page.encode()}, ANOTHER_WORKDIR)


def _relinked(run: RunFolder, report: Path, study: str, variant: str | None) -> str:
    """The run's page with its new links. Empty if it needs none, or may have been edited."""
    page, target = run.read_report(), _way(run.report, report)
    links = {way: line for way, line in backlinks_in(page, run.path).items() if way != target}
    if variant:
        links[target] = backlink(target, study, variant)
    new = with_backlinks(page, links)
    return "" if new == page else new


def _title(cell: Cell) -> str:
    """As the tables call it, and with its data where the study has several."""
    row = cell.row
    has_several = row.base != BASE
    return ", ".join(filter(None, [row.system, row.data if has_several else "", row.size]))


def _way(page: Path, target: Path) -> str:
    return Path(os.path.relpath(target, page.parent)).as_posix()
