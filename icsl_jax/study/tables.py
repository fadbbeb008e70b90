"""A study's results as tables: for reading, in Markdown or LaTeX, and for further work, in CSV."""

import csv
import io
import re
from dataclasses import astuple, fields

from icsl_jax.metrics.scores import TITLES, percent
from icsl_jax.study.results import Results
from icsl_jax.study.summary import (
    MIXED,
    OTHER_THAN_BASE,
    Summary,
    footnotes,
    place_titles,
    shown,
    summarise,
)

Table = list[list[str]]


def headline_tables(results: Results) -> dict[str, Table]:
    """A table for each score on each data set, by its title. A table's first row is its header."""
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
    summaries = shown(results)
    places = place_titles(summaries)
    for each in summaries:
        place = f", {places[each.place]}" * (places[each.place] not in ("", "test"))
        tables.setdefault(f"{TITLES[each.score]} on {results['split']}{place}", [header]).append(
            [
                each.row_name,
                str(each.seeds),
                mean_and_deviation(each),
                "" if each.low is None else f"{percent(each.low)} to {percent(each.high)}",
                ""
                if each.difference is None
                else signed(each.difference, each.difference_low, each.difference_high),
                "" if each.p_holm is None else p_value(each.p_holm),
                f"{each.train_seconds:,.0f} s",
            ]
        )
    return tables


def mean_and_deviation(summary: Summary) -> str:
    deviation = "" if summary.deviation is None else f" ± {percent(summary.deviation)}"
    return percent(summary.mean) + deviation


def signed(difference: float, low: float | None, high: float | None) -> str:
    return f"{100 * difference:+.2f} ({percent(low)} to {percent(high)})"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def markdown(results: Results) -> str:
    notes = "".join(f"\n{note}\n" for note in footnotes(results))
    return "\n".join(
        f"{title[0].upper()}{escape_markdown(title[1:])}:\n\n{markdown_table(table)}{notes}"
        for title, table in headline_tables(results).items()
    )


def markdown_table(table: Table) -> str:
    header, *rows = ([escape_markdown(cell) for cell in row] for row in table)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\|*<`\[])", r"\\\1", text)


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "±": r"$\pm$",
        MIXED: r"$\dagger$",
        OTHER_THAN_BASE: r"$\ddagger$",
        "<": "$<$",
        ">": "$>$",
        "|": "$|$",
        "[": "{[}",
    }
)


def escape_latex(text: str) -> str:
    return text.translate(_LATEX)


def latex(results: Results) -> str:
    """Tables for the booktabs and graphicx packages. Unscaled, they would overrun a page."""
    lines = []
    notes = [rf"\par{{\footnotesize {escape_latex(note)}}}" for note in footnotes(results)]
    for title, table in headline_tables(results).items():
        header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in table)
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{escape_latex(title)}}}"]
        lines += [
            r"\resizebox{\linewidth}{!}{%",
            r"\begin{tabular}{lrrrrrr}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
        ]
        lines += [r"\end{tabular}}", *notes, r"\end{table}", ""]
    return "\n".join(lines)


def comma_separated(results: Results) -> str:
    """Every score, as unrounded fractions."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(field.name for field in fields(Summary))
    for summary in summarise(results):
        writer.writerow(map(_as_text, astuple(summary)))
    return stream.getvalue()


def _as_text(cell: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
