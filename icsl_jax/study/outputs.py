"""Writing a study's results: the data, its tables, its plots and a page."""

import base64
import json
import logging
from pathlib import Path

from icsl_jax.errors import UserError
from icsl_jax.metrics.scores import TITLES
from icsl_jax.report.pages import render
from icsl_jax.storage import migrations
from icsl_jax.storage.manifest import Manifest, refuse_foreign
from icsl_jax.storage.run_folder import ANOTHER_WORKDIR, RunFolder, scores_on
from icsl_jax.study import tables
from icsl_jax.study.results import Results
from icsl_jax.study.summary import footnotes
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)
_FILES = (
    *("results.json", "table.md", "table.tex", "table.csv"),
    *("paper_table.md", "paper_table.tex", "plot.png"),
)
_CURVE, _RENAME = "curve.png", "rename the study's file"


def check_outputs(folder: Path, report: Path | None, has_curve: bool = False) -> None:
    """Refuse to replace a file that no study wrote, or that has been edited."""
    if folder.is_file():
        refuse_foreign([folder], _RENAME)
    manifest = Manifest(folder, migrations.study_files)
    names = [*_FILES, _CURVE] if has_curve or manifest.lists(folder / _CURVE) else _FILES
    manifest.check((folder / name for name in names), _RENAME)
    if report:
        if RunFolder(report.parent).exists():
            raise UserError(f"{report.parent} holds a single run. Choose another --workdir.")
        Manifest(report.parent, migrations.study_workdir_files).check([report], ANOTHER_WORKDIR)


def read_results(path: Path) -> Results:
    return migrations.upgrade_study_results(json.loads(path.read_bytes()))


def keep_dev_outputs(folder: Path) -> None:
    """Before results on test take their place, put any on dev into a folder of their own."""
    path = folder / "results.json"
    if path.is_file() and (stored := read_results(path))["split"] == "dev":
        write_outputs(folder / "dev", None, stored)
        logger.info("The tables on dev are kept in %s", folder / "dev")


def write_outputs(folder: Path, report: Path | None, results: Results) -> None:
    from icsl_jax.study import plots  # It needs an extra, which a dry run does without.

    wide, plot, curve = (
        tables.paper_table(results),
        plots.intervals(results),
        plots.curves(results),
    )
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
    elif manifest.lists(folder / _CURVE):
        manifest.back_up([folder / _CURVE])
        (folder / _CURVE).unlink(missing_ok=True)
    manifest.write(contents, _RENAME)
    if report:
        page = render(
            "study.html",
            name=results["study"],
            results=results,
            wide=wide,
            tables=tables.headline_tables(results),
            plot=base64.b64encode(plot).decode(),
            curve=curve and base64.b64encode(curve).decode(),
            titles=TITLES,
            footnotes=footnotes(results),
            scores_on=scores_on,
        )
        manifest = Manifest(report.parent, migrations.study_workdir_files)
        manifest.write({report: page.encode()}, ANOTHER_WORKDIR)
