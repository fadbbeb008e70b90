"""Writing a study's results: the data, its tables, its plots and a page."""

import base64
import json
import logging
from pathlib import Path

from icsl_jax.errors import UserError
from icsl_jax.metrics.scores import TITLES
from icsl_jax.report.pages import write_page
from icsl_jax.storage.manifest import PAGE, is_foreign, is_ours, refuse_foreign
from icsl_jax.storage.run_folder import ANOTHER_WORKDIR, RunFolder, scores_on
from icsl_jax.study import tables
from icsl_jax.study.results import Results
from icsl_jax.study.summary import footnotes
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)
_PLOT = rb"tEXtSoftware\x00icsl-jax"
_SIGNATURES = {
    "results.json": rb'\A\{\s*"format_version": \d+,\s*"study": ',
    "table.md": rb"\A[^\n]* on (dev|test)[^\n]*:\s*\| variant \| seeds \| mean ",
    "table.tex": rb"\A\\begin\{table\}.* on (dev|test)[,}].*\\toprule\s*variant & seeds & mean ",
    "table.csv": rb"\Avariant,score,seeds,mean,deviation,low,high,difference,",
    "paper_table.md": rb"\A<!-- " + tables.SIGNATURE.encode(),
    "paper_table.tex": rb"\A% " + tables.SIGNATURE.encode(),
    "plot.png": _PLOT,
}
_CURVE = "curve.png"
_FIRST_RELEASES_PLOT = rb"IHDR\x00\x00\x04\x4c.*tEXtSoftware\x00Matplotlib.*pHYs\x00\x00\x10\xeb"
"""It is known by its width of 1,100 dots at 110 to the inch, and by the results beside it."""


def check_outputs(folder: Path, report: Path | None, has_curve: bool = False) -> None:
    """Refuse to replace a file that no study wrote."""
    signatures = _SIGNATURES | ({_CURVE: _PLOT} if has_curve else {})
    if is_ours(folder / "results.json", signatures["results.json"]):
        signatures["plot.png"] += b"|" + _FIRST_RELEASES_PLOT
    foreign = [folder / name for name in signatures if is_foreign(folder / name, signatures[name])]
    refuse_foreign([folder] if folder.is_file() else foreign, "rename the study's file")
    if report:
        if RunFolder(report.parent).exists():
            raise UserError(f"{report.parent} holds a single run. Choose another --workdir.")
        refuse_foreign([report] * is_foreign(report, PAGE), ANOTHER_WORKDIR)


def keep_dev_outputs(folder: Path) -> None:
    """Before results on test take their place, put any on dev into a folder of their own."""
    path = folder / "results.json"
    try:
        stored = json.loads(path.read_bytes()) if is_ours(path, _SIGNATURES[path.name]) else {}
    except ValueError:
        raise UserError(f"{path} is damaged. Restore it, or delete it.") from None
    if stored.get("split") == "dev":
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
    atomic.write_json(folder / "results.json", results)
    for name, text in {
        "table.md": tables.markdown(results),
        "table.tex": tables.latex(results),
        "table.csv": tables.comma_separated(results),
        "paper_table.md": tables.paper_markdown(wide),
        "paper_table.tex": tables.paper_latex(wide),
    }.items():
        atomic.write_text(folder / name, text)
    atomic.write_bytes(folder / "plot.png", plot)
    if curve:
        atomic.write_bytes(folder / _CURVE, curve)
    elif is_ours(folder / _CURVE, _PLOT):
        (folder / _CURVE).unlink()
    if report:
        write_page(
            report,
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
