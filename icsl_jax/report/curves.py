"""Charts as coordinates for inline SVG, so that a run needs no plotting library."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from icsl_jax.metrics.reliability import Judged, Sweep, bins
from icsl_jax.metrics.scores import is_custom

WIDTH, HEIGHT = 400, 180
MOST_POINTS = 150
_HEADS = ("intent", "slot")
_SCORES = {
    "intent_accuracy": "intent (same set)",
    "slot_f1": "slot F1",
    "sentence_accuracy": "sentence",
}
Series = list[tuple[float, float]]
Mark = tuple[float, str]
"""A place on an axis, and its label."""


@dataclass(frozen=True)
class Chart:
    title: str
    lines: dict[str, Series]
    x_ticks: list[Mark]
    y_ticks: list[Mark]
    marker: Mark | None
    """An upright line."""
    width: int = WIDTH
    height: int = HEIGHT


def learning_curves(log: Sequence[Mapping[str, Any]], kept_epoch: int) -> list[Chart]:
    steps = [line for line in log if "step" in line]
    if not steps:  # A finished run may have lost its log.
        return []
    per_epoch = sum(line["epoch"] == steps[0]["epoch"] for line in steps)
    kept_step = max(line["step"] for line in steps if line["epoch"] == kept_epoch)
    marker = (kept_step / per_epoch, f"epoch {kept_epoch} kept")
    by_epoch = partial(_chart, extent=len(steps) / per_epoch, marker=marker)
    epochs = [line for line in log if line.get("dev")]

    def on_dev(name: str) -> Series:
        points = [(line["last_step"] / per_epoch, line["dev"].get(name)) for line in epochs]
        return [(x, value) for x, value in points if value is not None]

    def on_train(name: str) -> Series:
        points = [(line["step"] / per_epoch, line[name]) for line in steps]
        groups = np.array_split(points, min(MOST_POINTS, len(steps)))
        return [tuple(group.mean(axis=0).tolist()) for group in groups]

    def logarithms(series: Series) -> Series:
        return [(x, math.log10(loss)) for x, loss in series if loss > 0]

    terms = [name.removesuffix("_loss") for name in steps[0] if name.endswith("_loss")]
    losses = {f"train {h}": logarithms(on_train(f"{h}_loss")) for h in _HEADS if h in terms}
    losses |= {f"dev {head}": logarithms(on_dev(f"{head}_loss")) for head in _HEADS}
    scores = {title: [(x, 100 * y) for x, y in on_dev(name)] for name, title in _SCORES.items()}
    charts = [by_epoch("Loss by epoch", losses, logarithmic=True)]
    charts.append(by_epoch("Dev scores by epoch", scores))
    for term in terms:
        if term not in _HEADS:  # A method's term may be of any size and sign, so it is drawn apart.
            line = {term: on_train(f"{term}_loss")}
            charts.append(by_epoch(f"The term {term} by epoch", line, finest=-6))
    for name in filter(is_custom, epochs[-1]["dev"] if epochs else ()):
        line = {name: [(x, 100 * value) for x, value in on_dev(name)]}
        charts.append(by_epoch(f"{name} on dev by epoch", line))
    return [chart for chart in charts if chart]


def reliability_diagram(answers: Sequence[Judged]) -> Chart | None:
    if not answers:
        return None
    points = [(100 * each.confidence, 100 * each.accuracy) for each in bins(answers)]
    lines = {"in-scope examples": points, "perfect calibration": [(0.0, 0.0), (100.0, 100.0)]}
    return _chart("Reliability: intent accuracy by confidence, in percent", lines, 100)


def coverage_chart(sweep: Sweep) -> Chart | None:
    points = [(100 * share, 100 * right) for share, right in sweep.curve]
    stride = 1 + len(points) // MOST_POINTS  # Counted from the end, so that the last point stays.
    lines = {"most confident first": points[::-stride][::-1]}
    marker = (100 * sweep.own.share_kept, "the model's threshold")
    return _chart("Intent accuracy by coverage, in percent", lines, 100, marker)


def _chart(
    title: str,
    lines: Mapping[str, Series],
    extent: float,
    marker: Mark | None = None,
    logarithmic: bool = False,
    finest: int = 0,
) -> Chart | None:
    values = [y for series in lines.values() for _, y in series]
    if not values:
        return None
    unit = 1.0 if logarithmic else _round_unit(max(values) - min(values) or 1, finest)
    top = math.ceil(max(values) / unit)
    y_ticks = [unit * n for n in range(min(math.floor(min(values) / unit), top - 1), top + 1)]
    low, high = y_ticks[0], y_ticks[-1]

    def place(x: float, y: float) -> tuple[float, float]:
        return round(WIDTH * x / extent, 1), round(HEIGHT * (high - y) / (high - low), 1)

    return Chart(
        title,
        {name: [place(*point) for point in series] for name, series in lines.items() if series},
        [(place(x, low)[0], f"{x:,}") for x in range(0, int(extent) + 1, int(_round_unit(extent)))],
        [(place(0, y)[1], f"{10**y if logarithmic else y:g}") for y in y_ticks],
        marker and (place(marker[0], low)[0], marker[1]),
    )


def _round_unit(extent: float, finest: int = 0) -> float:
    """The least of 1, 2, 5, 10, ... times `10 ** finest` that cuts `extent` into at most six."""
    units = (digit * 10**power for power in itertools.count(finest) for digit in (1, 2, 5))
    return next(unit for unit in units if unit * 6 >= extent)
