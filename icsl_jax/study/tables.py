"""A study's results as tables: for reading, in Markdown or LaTeX, and for further work, in CSV."""

import csv
import io
import re
from dataclasses import astuple, dataclass, fields
from statistics import fmean, stdev

from icsl_jax.metrics.paired import margin_over_seeds
from icsl_jax.metrics.scores import TITLES, percent
from icsl_jax.study.results import Results

HEADLINE = ("intent_accuracy", "slot_f1", "sentence_accuracy")
Table = list[list[str]]


@dataclass(frozen=True)
class Summary:
    """One score of one variant. The deviation and interval are over seeds."""

    variant: str
    score: str
    seeds: int
    mean: float
    deviation: float | None
    low: float | None
    high: float | None
    difference: float | None
    difference_low: float | None
    difference_high: float | None
    p: float | None
    p_holm: float | None
    train_seconds: float


def seed_scores(variant: Results, split: str, score: str) -> list[float]:
    """Each seed's score, or none where the variant has no such score to compare."""
    values = [run[split][score] for run in variant["runs"]]
    is_joint = variant["config"]["model"]["task"] == "joint"
    return [] if None in values or (score == "sentence_accuracy" and not is_joint) else values


def summarise(results: Results) -> list[Summary]:
    summaries = []
    for score in TITLES:
        for name, variant in results["variants"].items():
            values = seed_scores(variant, results["split"], score)
            if not values:
                continue
            mean, spread = fmean(values), (None, None, None)
            if len(values) > 1:
                margin = margin_over_seeds(values)
                # With few seeds the margin can reach past what a score can be.
                low, high = max(mean - margin, 0.0), min(mean + margin, 1.0)
                spread = (stdev(values), low, high)  # type: ignore[assignment]
            against = map(
                variant["against_base"].get(score, {}).get,
                ("difference", "low", "high", "p", "p_holm"),
            )
            seconds = fmean(run["train"]["seconds"] for run in variant["runs"])
            summaries.append(Summary(name, score, len(values), mean, *spread, *against, seconds))  # type: ignore[call-arg]
    return summaries


def headline_tables(results: Results) -> dict[str, Table]:
    """A table for each headline score, by its title. A table's first row is its header."""
    tables: dict[str, Table] = {}
    header = [
        "variant",
        "seeds",
        "mean ± deviation",
        "95% interval",
        "against base",
        "p (Holm)",
        "training",
    ]
    for each in summarise(results):
        if each.score in HEADLINE:
            tables.setdefault(f"{TITLES[each.score]} on {results['split']}", [header]).append(
                [
                    each.variant,
                    str(each.seeds),
                    percent(each.mean)
                    + ("" if each.deviation is None else f" ± {percent(each.deviation)}"),
                    "" if each.low is None else f"{percent(each.low)} to {percent(each.high)}",
                    ""
                    if each.difference is None
                    else signed(each.difference, each.difference_low, each.difference_high),
                    "" if each.p_holm is None else p_value(each.p_holm),
                    f"{each.train_seconds:,.0f} s",
                ]
            )
    return tables


def signed(difference: float, low: float | None, high: float | None) -> str:
    return f"{100 * difference:+.2f} ({percent(low)} to {percent(high)})"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def markdown(results: Results) -> str:
    return "\n".join(
        f"{title[0].upper()}{title[1:]}:\n\n{markdown_table(table)}"
        for title, table in headline_tables(results).items()
    )


def markdown_table(table: Table) -> str:
    header, *rows = table
    escaped = [[re.sub(r"([\\|*<`\[])", r"\\\1", cell) for cell in row] for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *escaped))


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "±": r"$\pm$",
        "<": "$<$",
        ">": "$>$",
        "[": "{[}",
    }
)


def latex(results: Results) -> str:
    """Tables for the booktabs and graphicx packages. Unscaled, they would overrun a page."""
    lines = []
    for title, table in headline_tables(results).items():
        header, *rows = (
            " & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in table
        )
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{title.translate(_LATEX)}}}"]
        lines += [
            r"\resizebox{\linewidth}{!}{%",
            r"\begin{tabular}{lrrrrrr}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
        ]
        lines += [r"\end{tabular}}", r"\end{table}", ""]
    return "\n".join(lines)


def comma_separated(results: Results) -> str:
    """Every score, as unrounded fractions."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(field.name for field in fields(Summary))
    for summary in summarise(results):
        name, *rest = astuple(summary)
        # A spreadsheet would run a name that starts like a formula.
        writer.writerow(
            ["'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name, *rest]
        )
    return stream.getvalue()
