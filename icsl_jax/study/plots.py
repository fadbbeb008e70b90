"""A study's plots, as PNG."""

import io
from collections import defaultdict
from itertools import cycle
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from icsl_jax.errors import printable
from icsl_jax.metrics.scores import title_of_score
from icsl_jax.study.results import Results
from icsl_jax.study.summary import Summary, footnotes, place_titles, seed_scores, shown

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DOTS_AN_INCH, _MOST_INCHES = 110, 200


def intervals(results: Results) -> bytes:
    """Each variant's seeds, mean and 95% interval, beside a line at the base's mean."""
    summaries = shown(results)
    places, scores = place_titles(summaries), list(dict.fromkeys(s.score for s in summaries))
    rows = {
        place: {each.variant: each.row_name for each in summaries if each.place == place}
        for place in places
    }
    heights = [0.8 + 0.35 * len(names) for names in rows.values()]
    figure = Figure(figsize=(10, min(0.4 + sum(heights), _MOST_INCHES)), layout="constrained")
    panels = figure.subplots(
        len(places), len(scores), sharey="row", squeeze=False, height_ratios=heights
    )
    for each in summaries:
        variant = results["variants"][each.variant]
        panel = panels[list(places).index(each.place), scores.index(each.score)]
        row, arms = list(rows[each.place]).index(each.variant), None
        if each.low is not None and each.high is not None:
            arms = [[100 * (each.mean - each.low)], [100 * (each.high - each.mean)]]
        panel.errorbar(100 * each.mean, row, xerr=arms, fmt="o", color=_COLOURS[0], capsize=3)
        seeds = [100 * value for value in seed_scores(variant, each.split, each.score)]
        panel.plot(seeds, [row] * len(seeds), "|", color=_COLOURS[1], zorder=3)
        if each.variant == variant["base"]:
            panel.axvline(100 * each.mean, color="grey", linestyle=":")
    for (place, names), across in zip(rows.items(), panels, strict=True):
        for score, panel in zip(scores, across, strict=True):
            title = f"{places[place]}\n{title_of_score(score)} on {results['split']}".lstrip()
            panel.set_title(title, fontsize=10, parse_math=False)
            panel.set_yticks(range(len(names)), list(names.values()), parse_math=False)
            panel.set_ylim(len(names) - 0.5, -0.5)
            if not panel.lines:
                panel.set_xticks([])
    return _png(figure, "mean and 95% interval over seeds; ticks are single seeds", results)


def curves(results: Results) -> bytes | None:
    """Each system's score against the amount of data, if the grid varies that."""
    by_panel: dict[tuple[str, str, str], dict[str, list[Summary]]] = defaultdict(dict)
    for each in shown(results):
        if each.size:
            by_panel[each.data, each.split, each.score].setdefault(each.system, []).append(each)
    if not by_panel:
        return None

    def train_size(summary: Summary) -> float:
        runs = results["variants"][summary.variant]["runs"]
        return fmean(run["train"]["utterances"] for run in runs)

    sets = list(dict.fromkeys(key[:2] for key in by_panel))
    scores = list(dict.fromkeys(key[2] for key in by_panel))
    systems = dict.fromkeys(system for lines in by_panel.values() for system in lines)
    styles = dict(zip(systems, zip(cycle(_COLOURS), cycle("os^Dv")), strict=False))
    size = (max(6, 3.6 * len(scores)), min(0.6 + 3 * len(sets), _MOST_INCHES))
    figure = Figure(figsize=size, layout="constrained")
    drawn: dict[str, Any] = {}
    for (data, split, score), lines in by_panel.items():
        number = sets.index((data, split)) * len(scores) + scores.index(score) + 1
        panel = figure.add_subplot(len(sets), len(scores), number, xscale="log")
        ticks: dict[str, float] = {}
        for system, points in lines.items():
            points, (colour, marker) = sorted(points, key=train_size), styles[system]
            drawn[system] = panel.errorbar(
                list(map(train_size, points)),
                [100 * each.mean for each in points],
                [100 * (each.deviation or 0) for each in points],
                color=colour,
                marker=marker,
                capsize=3,
            )
            ticks |= {each.size: train_size(each) for each in points}
        labels = [f"{name}\n{examples:,.0f}" for name, examples in ticks.items()]
        panel.set_xticks(list(ticks.values()), labels, fontsize=9)
        panel.set_xticks([], minor=True)
        title = printable(f"{data}, {split}: {title_of_score(score)}")
        panel.set_title(title, fontsize=10, parse_math=False)
        panel.grid(alpha=0.3)
    names = [printable(system) for system in drawn]
    for text in figure.legend(drawn.values(), names, loc="outside upper center", ncols=4).texts:
        text.set_parse_math(False)
    caption = "by the size of the sample, and its examples; mean ± deviation over seeds"
    return _png(figure, caption, results)


def _png(figure: Figure, caption: str, results: Results) -> bytes:
    figure.supxlabel("\n".join([caption, *footnotes(results)]), fontsize=9)
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=_DOTS_AN_INCH, metadata={"Software": "icsl-jax"})
    return stream.getvalue()
