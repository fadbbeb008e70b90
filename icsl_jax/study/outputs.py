"""Writing a study's results: the data, its tables, its plots and a page."""

import base64
import json
import logging
from pathlib import Path

from icsl_jax.errors import UserError
from icsl_jax.metrics.scores import TITLES, title_of_score
from icsl_jax.report.pages import render
from icsl_jax.storage import migrations
from icsl_jax.storage.manifest import MANIFEST, Manifest, refuse_foreign
from icsl_jax.storage.run_folder import ANOTHER_WORKDIR, RunFolder
from icsl_jax.storage.run_metrics import scores_on, was_interrupted
from icsl_jax.study import tables
from icsl_jax.study.design import Study
from icsl_jax.study.findings import findings
from icsl_jax.study.links import Links, link_back, links_to_runs
from icsl_jax.study.results import Results, shared_config
from icsl_jax.study.summary import SIGNIFICANT_BELOW, STOPPED, footnotes, shown
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)
_FILES = (
    *("results.json", "table.md", "table.tex", "table.csv"),
    *("paper_table.md", "paper_table.tex", "plot.png"),
)
_CURVE, _RENAME = "curve.png", "rename the study's file"


def check_outputs(
    folder: Path, report: Path | None, has_curve: bool = False, will_write: bool = True
) -> None:
    """Refuse to replace a file that no study wrote, or to replace or delete an edited one."""
    if folder.is_file() and will_write:
        refuse_foreign([folder], _RENAME)
    manifest = Manifest(folder, migrations.study_files)
    written = (*_FILES, _CURVE) if has_curve else _FILES
    paths = {*_own_files(folder), *(folder / name for name in written if will_write)}
    manifest.check(paths, _RENAME, "overwritten" if will_write else "deleted as out of date")
    if report:
        if RunFolder(report.parent).exists():
            raise UserError(f"{report.parent} holds a single run. Choose another --workdir.")
        Manifest(report.parent, migrations.study_workdir_files).check([report], ANOTHER_WORKDIR)


def read_results(path: Path) -> Results:
    return migrations.upgrade_study_results(json.loads(path.read_bytes()))


def replace_outputs(folder: Path, report: Path, results: Results, study: Study) -> None:
    """Leave no table that these results, which are empty if every cell failed, have outdated."""
    path, on_dev = folder / "results.json", folder / "dev"
    _remove(folder / "test")
    stored = read_results(path) if study.split == "test" and path.is_file() else None
    if stored and stored["split"] == "dev":
        for variant in stored["variants"].values():
            variant["config"] = shared_config(variant["config"])
        write_outputs(on_dev, None, stored)
    if (kept := on_dev / path.name) in _own_files(on_dev):
        if _has_other_runs(read_results(kept), results):
            _remove(on_dev)
        else:
            logger.info("The tables on dev are kept in %s", on_dev)
    if results:
        write_outputs(folder, report, results, links_to_runs(study.cells, report))
    else:
        if paths := _own_files(folder):
            aside = Manifest(folder, migrations.study_files).set_aside(paths)
            logger.info("With no results to show, the earlier tables have moved to %s", aside)
        Manifest(report.parent, migrations.study_workdir_files).remove([report])
    link_back(study, report)


def _has_other_runs(old: Results, new: Results) -> bool:
    """Whether a variant that the study still has was tabulated with a run that it no longer has."""
    for name, variant in new.get("variants", {}).items():
        present = [(run["seed"], run["hashes"], run["train"]) for run in variant["runs"]]
        for run in old["variants"].get(name, {"runs": []})["runs"]:
            if (run["seed"], run["hashes"], run["train"]) not in present:
                return True
    return False


def _own_files(folder: Path) -> list[Path]:
    manifest = Manifest(folder, migrations.study_files)
    paths = (folder / name for name in (*_FILES, _CURVE))
    return [path for path in paths if path.is_file() and manifest.lists(path)]


def _remove(folder: Path) -> None:
    if paths := _own_files(folder):
        Manifest(folder, migrations.study_files).remove(paths)
        if atomic.contents(folder) == {MANIFEST}:
            atomic.remove(folder)


def write_outputs(
    folder: Path, report: Path | None, results: Results, links: Links | None = None
) -> None:
    from icsl_jax.study import plots  # It needs an extra, which a dry run does without.

    wide = tables.paper_table(results)
    plot, curve = plots.intervals(results), plots.curves(results)
    check_outputs(folder, report, has_curve=bool(curve))
    texts = {
        "results.json": atomic.json_text(results),
        "table.md": tables.markdown(results),
        "table.tex": tables.latex(results),
        "table.csv": tables.comma_separated(results),
        "paper_table.md": tables.paper_markdown(wide),
        "paper_table.tex": tables.paper_latex(wide),
    }
    contents = {folder / name: text.encode() for name, text in texts.items()}
    contents[folder / "plot.png"] = plot
    manifest = Manifest(folder, migrations.study_files)
    if curve:
        contents[folder / _CURVE] = curve
    else:
        manifest.remove([folder / _CURVE])
    manifest.write(contents, _RENAME)
    if report:
        page = render(
            "study.html",
            name=results["study"],
            results=results,
            links=links or {},
            findings=findings(results),
            significant_below=SIGNIFICANT_BELOW,
            has_one_seed=any(each.seeds == 1 for each in shown(results)),
            wide=wide,
            tables=tables.headline_tables(results),
            plot=base64.b64encode(plot).decode(),
            curve=curve and base64.b64encode(curve).decode(),
            titles={name: title_of_score(name) for name in (*TITLES, *results["scores"])},
            footnotes=footnotes(results),
            scores_on=scores_on,
            mark=lambda run: f" {STOPPED}" if was_interrupted(run) else "",
        )
        manifest = Manifest(report.parent, migrations.study_workdir_files)
        manifest.write({report: page.encode()}, ANOTHER_WORKDIR)
