"""A study's results as tables: one for each score, and the one wide table of a paper.

Both are written in Markdown and in LaTeX. For further work, every score is written in CSV.
"""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields
from itertools import chain
from typing import NamedTuple

from icsl_jax.data.formats.cells import guarded
from icsl_jax.errors import printable
from icsl_jax.metrics.scores import merit, percent, title_of_score
from icsl_jax.study.results import Results
from icsl_jax.study.summary import (
    OTHER_CODE,
    OTHER_THAN_BASE,
    SIGNIFICANT_BELOW,
    STOPPED,
    Summary,
    base_of,
    by_table,
    footnotes,
    place_titles,
    seed_scores,
    shown,
    summarise,
)

SIGNATURE = "Written by icsl study."
_SHORT_TITLES = {"intent_accuracy": "intent", "sentence_accuracy": "sentence"}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"±": r"$\pm$", "[": "{[}"}
    | {OTHER_CODE: r"$\dagger$", OTHER_THAN_BASE: r"$\ddagger$", STOPPED: r"\S{}"}
)


class Entry(NamedTuple):
    """A cell of the paper's table."""

    text: str = "-"
    is_best: bool = False
    marks: str = ""
    aside: str = ""
    """The score on the lines that are not in train, in brackets."""


class PaperTable(NamedTuple):
    columns: list[tuple[str, str]]
    """Each one's data set and score."""
    rows: dict[str, list[Entry]]
    caption: str
    notes: list[str]


def headline_tables(results: Results) -> dict[str, list[list[str]]]:
    """A table for each score on each data set, by its title. A table's first row is its header."""
    tables, summaries = {}, by_table(results)
    overlapping = defaultdict(list)
    for each in chain(*summaries.values()):
        if each.not_in_train_n is not None:
            overlapping[each.place].append(each)
    for title, members in summaries.items():
        rows = [_headline_row(each, overlapping[each.place]) for each in members]
        tables[title] = [list(rows[0]), *(list(row.values()) for row in rows)]
    return tables


def _headline_row(each: Summary, peers: list[Summary]) -> dict[str, str]:
    """`peers` are those of its place that have scores without the lines in train."""
    row = {
        "variant": each.row_name,
        "seeds": str(each.seeds),
        "mean ± deviation": _mean(each.mean, each.deviation),
        "95% interval": "" if each.low is None else f"{percent(each.low)} to {percent(each.high)}",
        "against base": signed(each.difference, each.difference_low, each.difference_high),
        "p (Holm)": p_value(each.p_holm),
    }
    if peers:
        count = min(peer.not_in_train_n or 0 for peer in peers)
        row[f"{count:,} not in train"] = _mean(each.not_in_train_mean, each.not_in_train_deviation)
    if any(peer.not_in_train_difference is not None for peer in peers):
        ends = each.not_in_train_difference_low, each.not_in_train_difference_high
        row["against base on those"] = signed(each.not_in_train_difference, *ends)
    return row | {"training": f"{each.train_seconds:,.0f} s"}


def _mean(mean: float | None, deviation: float | None) -> str:
    return percent(mean) + ("" if deviation is None else f" ± {percent(deviation)}")


def signed(difference: float | None, low: float | None, high: float | None) -> str:
    interval = "" if low is None else f" ({percent(low)} to {percent(high)})"
    return "" if difference is None else f"{100 * difference:+.2f}{interval}"


def p_value(p: float | None) -> str:
    if p is None:
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def paper_table(results: Results) -> PaperTable:
    """Systems down, and each data set's scores across."""
    summaries = shown(results)
    titles, columns = place_titles(summaries), defaultdict(list)
    for each in summaries:
        columns[each.place, each.score].append(each)
    # On data without slots, sentence accuracy only repeats intent accuracy.
    for place, score in list(columns):
        repeats = score == "sentence_accuracy" and (place, "intent_accuracy") in columns
        if repeats and _lacks_slots(results, columns[place, score]):
            del columns[place, score]
    entries = [_entries(column) for column in columns.values()]
    systems = (variant["system"] for variant in results["variants"].values())
    return PaperTable(
        [
            (titles[place] or printable(place[0]), _SHORT_TITLES.get(score, title_of_score(score)))
            for place, score in columns
        ],
        {printable(name): [each.get(name, Entry()) for each in entries] for name in systems},
        _caption(results, summaries),
        [note.replace("This row", "This entry") for note in footnotes(results)],
    )


def _lacks_slots(results: Results, column: list[Summary]) -> bool:
    return not any(seed_scores(results["variants"][s.variant], s.split, "slot_f1") for s in column)


def _entries(column: list[Summary]) -> dict[str, Entry]:
    merits, entries = [merit(each.score, round(each.mean, 4)) for each in column], {}
    for each, own in zip(column, merits, strict=True):
        is_best = len(column) > 1 and own == max(merits)  # Means that print alike tie.
        star = "*" if each.is_clear else ""
        aside = "" if each.not_in_train_n is None else f" ({percent(each.not_in_train_mean)})"
        entries[each.system] = Entry(
            _mean(each.mean, each.deviation), is_best, star + each.marks, aside
        )
    return entries


def _caption(results: Results, summaries: list[Summary]) -> str:
    counts = sorted({each.seeds for each in summaries})
    seeds = " to ".join(map(str, dict.fromkeys(counts[:1] + counts[-1:])))
    spread = "from one seed" if counts == [1] else f"as mean ± deviation over {seeds} seeds"
    sentences = [f"Scores on {results['split']} in percent, {spread}."]
    if any(each.score == "intent_accuracy" for each in summaries):
        sentences.append("An intent is right if its set of intents is the gold's.")
    if any(each.not_in_train_n is not None for each in summaries):
        sentences.append("In brackets is the mean without the examples whose text is in train.")
    if compared := [each for each in summaries if each.p_holm is not None]:
        sentences.append(
            f"The best is in bold. A star marks a difference from the base at p < "
            f"{SIGNIFICANT_BELOW}, by a paired test with Holm's correction."
        )
        sentences.append(_naming_bases(results, compared, place_titles(summaries)))
    return " ".join(sentences)


def _naming_bases(
    results: Results, compared: list[Summary], titles: Mapping[tuple[str, str, str], str]
) -> str:
    """By name, since rows can be sorted. A variant that brings other data is the base there."""
    bases = {titles[each.place]: base_of(results, each) for each in compared}
    if len(set(bases.values())) == 1:
        return f"The base is the system named {base_of(results, compared[0])}."
    return " ".join(f"On {place} the base is {base}." for place, base in bases.items())


def markdown(results: Results) -> str:
    notes = footnotes(results)
    return "\n".join(
        f"{title[0].upper()}{_markdown_cell(title[1:])}:\n\n{markdown_table(table, notes)}"
        for title, table in headline_tables(results).items()
    )


def paper_markdown(table: PaperTable) -> str:
    header = ["system", *(f"{data}: {score}" for data, score in table.columns)]
    rows: list[Sequence[str | Entry]] = [header]
    rows += [(name, *row) for name, row in table.rows.items()]
    notes = [_markdown_cell(table.caption), *table.notes]  # The caption has a user's names in it.
    return f"<!-- {SIGNATURE} -->\n\n" + markdown_table(rows, notes, "---:")


def markdown_table(
    table: Sequence[Sequence[str | Entry]], notes: Sequence[str] = (), align: str = "---"
) -> str:
    """The first row is the header. `align` is for the columns after the first."""
    header, *rows = ([_markdown_cell(cell) for cell in row] for row in table)
    rule = ["---", *[align] * (len(header) - 1)]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))
    return lines + "".join(f"\n{note}\n" for note in notes)


def _markdown_cell(cell: str | Entry) -> str:
    if isinstance(cell, str):
        return re.sub(r"([\\|*`\[]|<(?! ))", r"\\\1", cell)
    text = f"**{cell.text}**" if cell.is_best else cell.text
    return text + _markdown_cell(cell.marks) + cell.aside


def latex(results: Results) -> str:
    """Unscaled, these tables would overrun a page."""
    lines = []
    notes = [rf"\par{{\footnotesize {_latex_cell(note)}}}" for note in footnotes(results)]
    for title, table in headline_tables(results).items():
        header, *rows = (_latex_row(*map(_latex_cell, row)) for row in table)
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{_latex_cell(title)}}}"]
        columns = "l".ljust(len(table[0]), "r")
        lines += [*_tabular(r"\linewidth", columns, [header], rows), *notes, r"\end{table}", ""]
    return "\n".join(lines)


def paper_latex(table: PaperTable) -> str:
    """It shrinks to the page, but never grows."""
    groups, rules, first = [], "", 2
    for data, span in Counter(data for data, _ in table.columns).items():
        groups.append(rf"\multicolumn{{{span}}}{{c}}{{{_latex_cell(data)}}}")
        rules += rf"\cmidrule(lr){{{first}-{first + span - 1}}}"
        first += span
    scores = [_latex_cell(score) for _, score in table.columns]
    header = [_latex_row("", *groups), rules, _latex_row("system", *scores)]
    # The braces keep a name's leading star from the line break before it.
    rows = [
        _latex_row(f"{{{_latex_cell(name)}}}", *map(_latex_cell, row))
        for name, row in table.rows.items()
    ]
    width = r"\ifdim\width>\linewidth\linewidth\else\width\fi"
    lines = [f"% {SIGNATURE}", r"\begin{table*}", r"\centering"]
    lines += _tabular(width, "l" * (1 + len(scores)), header, rows)
    caption = _latex_cell(" ".join([table.caption, *table.notes]))
    return "\n".join([*lines, rf"\caption{{{caption}}}", r"\end{table*}", ""])


def _tabular(width: str, columns: str, header: list[str], rows: list[str]) -> list[str]:
    """A table's lines, for the booktabs and graphicx packages."""
    opening = [rf"\resizebox{{{width}}}{{!}}{{%", rf"\begin{{tabular}}{{{columns}}}"]
    return [*opening, r"\toprule", *header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}}"]


def _latex_row(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def _latex_cell(cell: str | Entry) -> str:
    if isinstance(cell, str):
        return cell.translate(_LATEX)
    text = _latex_cell(cell.text)
    marks = rf"\textsuperscript{{{_latex_cell(cell.marks)}}}" if cell.marks else ""
    return (rf"\textbf{{{text}}}" if cell.is_best else text) + marks + cell.aside


def comma_separated(results: Results) -> str:
    """Every score, as unrounded fractions."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(field.name for field in fields(Summary))
    for summary in summarise(results):
        writer.writerow(guarded(x) if isinstance(x, str) else x for x in astuple(summary))
    return stream.getvalue()
