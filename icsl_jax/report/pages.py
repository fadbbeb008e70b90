"""Writing report.html. Jinja escapes everything, so users' text stays text."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from icsl_jax.config.settings import flatten
from icsl_jax.data.record import Utterance
from icsl_jax.metrics.mistakes import SLOT_KINDS, WRONG_INTENT, Analysis, LabelCounts
from icsl_jax.metrics.scores import ALL_TITLES, percent
from icsl_jax.report.curves import confidence_charts, learning_curves
from icsl_jax.system import atomic

MOST_MISTAKES_SHOWN = 2000
"""For each split. A browser slows down past this, and the page says when there are more."""


def write_run_report(
    path: Path,
    settings: Mapping[str, Any],
    metrics: Mapping[str, Any],
    log: Sequence[Mapping[str, Any]],
    analyses: Mapping[str, Analysis],
) -> None:
    write_page(
        path,
        "run.html",
        name=path.resolve().parent.name,
        settings=flatten(settings),
        metrics=metrics,
        columns=[split for split in ("dev", "test", "test_not_in_train") if metrics[split]],
        charts=learning_curves(log),
        analyses=analyses,
        confidence={split: confidence_charts(found.judged) for split, found in analyses.items()},
        titles=ALL_TITLES,
        kinds=(WRONG_INTENT, *SLOT_KINDS),
        most=MOST_MISTAKES_SHOWN,
    )


def write_page(path: Path, template: str, **content: Any) -> None:
    atomic.write_text(path, render(template, **content))


def render(template: str, **content: Any) -> str:
    environment = Environment(
        loader=PackageLoader("icsl_jax.report"),
        autoescape=template.endswith(".html"),
        keep_trailing_newline=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "stretches": _stretches,
        "worst_first": _worst_first,
    }
    return environment.get_template(template).render(content)


def _stretches(utterance: Utterance, other: Utterance) -> Iterator[tuple[str, str | None, bool]]:
    """The text in pieces, each with its slot label, if any, and whether `other` disagrees."""
    agreed = {(slot.start, slot.end, slot.kind) for slot in other.slots or ()}
    end = 0
    for slot in utterance.slots or ():
        yield utterance.text[end : slot.start], None, False
        yield (
            slot.value,
            slot.kind,
            other.slots is not None and (slot.start, slot.end, slot.kind) not in agreed,
        )
        end = slot.end
    yield utterance.text[end:], None, False


def _worst_first(table: Mapping[str, LabelCounts]) -> list[tuple[str, int, LabelCounts]]:
    rows = [(label, c.gold + c.predicted - 2 * c.right, c) for label, c in table.items()]
    return sorted(rows, key=lambda row: (-row[1], -row[2].gold, row[0]))
