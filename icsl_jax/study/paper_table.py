"""The one wide table of a paper: systems down, and each data set's scores across."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from icsl_jax.errors import printable
from icsl_jax.metrics.scores import TITLES
from icsl_jax.study.results import Results
from icsl_jax.study.summary import Summary, footnotes, place_titles, seed_scores, shown
from icsl_jax.study.tables import escape_latex, escape_markdown, mean_and_deviation

SIGNIFICANT_BELOW = 0.05
SIGNATURE = "Written by icsl study."
_SHORT_TITLES = TITLES | {"intent_accuracy": "intent", "sentence_accuracy": "sentence"}


class Entry(NamedTuple):
    text: str = "-"
    is_best: bool = False
    marks: str = ""


@dataclass(frozen=True)
class PaperTable:
    columns: list[tuple[str, str]]
    """Each one's data set and score."""
    rows: dict[str, list[Entry]]
    caption: str
    notes: list[str]

    @property
    def spans(self) -> dict[str, int]:
        """How many columns each data set has."""
        return Counter(data for data, _ in self.columns)


def paper_table(results: Results) -> PaperTable:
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
    systems = (variant.get("system", name) for name, variant in results["variants"].items())
    return PaperTable(
        [(titles[place] or printable(place[0]), _SHORT_TITLES[score]) for place, score in columns],
        {printable(name): [each.get(name, Entry()) for each in entries] for name in systems},
        _caption(results, summaries),
        [note.replace("This row", "This entry") for note in footnotes(results)],
    )


def _lacks_slots(results: Results, column: list[Summary]) -> bool:
    return not any(seed_scores(results["variants"][s.variant], s.split, "slot_f1") for s in column)


def _entries(column: list[Summary]) -> dict[str, Entry]:
    """Means that print alike are equals."""
    best = max(round(each.mean, 4) for each in column)
    return {
        each.system: Entry(
            mean_and_deviation(each),
            len(column) > 1 and round(each.mean, 4) == best,
            "*" * (each.p_holm is not None and each.p_holm < SIGNIFICANT_BELOW) + each.marks,
        )
        for each in column
    }


def _caption(results: Results, summaries: list[Summary]) -> str:
    counts = sorted({each.seeds for each in summaries})
    seeds = " to ".join(map(str, dict.fromkeys(counts[:1] + counts[-1:])))
    spread = "from one seed" if counts == [1] else f"as mean ± deviation over {seeds} seeds"
    sentences = [f"Scores on {results['split']} in percent, {spread}."]
    if any(each.score == "intent_accuracy" for each in summaries):
        sentences.append("An intent is right if its set of intents is the gold's.")
    if any(each.p_holm is not None for each in summaries):
        sentences.append(
            f"The best is in bold. A star marks a difference from the column's first system at p < "
            f"{SIGNIFICANT_BELOW}, by a paired test with Holm's correction."
        )
    return " ".join(sentences)


def markdown(table: PaperTable) -> str:
    def entry(each: Entry) -> str:
        return (f"**{each.text}**" if each.is_best else each.text) + escape_markdown(each.marks)

    header = ["system", *(escape_markdown(f"{data}: {score}") for data, score in table.columns)]
    rows = [[escape_markdown(name), *map(entry, row)] for name, row in table.rows.items()]
    rule = ["---", *["---:"] * len(table.columns)]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))
    notes = "".join(f"\n{note}\n" for note in (table.caption, *table.notes))
    return f"<!-- {SIGNATURE} -->\n\n{lines}{notes}"


def latex(table: PaperTable) -> str:
    """For the booktabs and graphicx packages. It shrinks to the page, but never grows."""

    def entry(each: Entry) -> str:
        text = escape_latex(each.text)
        marks = rf"\textsuperscript{{{escape_latex(each.marks)}}}" if each.marks else ""
        return (rf"\textbf{{{text}}}" if each.is_best else text) + marks

    def line(*cells: str) -> str:
        return " & ".join(cells) + r" \\"

    groups, rules, first = [], "", 2
    for data, span in table.spans.items():
        groups.append(rf"\multicolumn{{{span}}}{{c}}{{{escape_latex(data)}}}")
        rules += rf"\cmidrule(lr){{{first}-{first + span - 1}}}"
        first += span
    lines = [
        f"% {SIGNATURE}",
        r"\begin{table*}",
        r"\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'l' * len(table.columns)}}}",
        r"\toprule",
        line("", *groups),
        rules,
        line("system", *(escape_latex(score) for _, score in table.columns)),
        r"\midrule",
        # The braces keep a name's leading star from the line break before it.
        *(line(f"{{{escape_latex(name)}}}", *map(entry, row)) for name, row in table.rows.items()),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{escape_latex(' '.join([table.caption, *table.notes]))}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
