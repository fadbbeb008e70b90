"""The HTML reports. Jinja escapes everything, so users' text stays text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from icsl_jax.config.settings import flatten
from icsl_jax.data.record import Slot, Utterance, means_out_of_scope, stretches
from icsl_jax.metrics.mistakes import (
    INTENT_KINDS,
    SLOT_KINDS,
    Analysis,
    LabelCounts,
    Mistake,
    intent_label,
)
from icsl_jax.metrics.scores import ALL_TITLES, percent
from icsl_jax.report.curves import coverage_chart, learning_curves, reliability_diagram

MOST_MISTAKES_SHOWN = 500
"""At first, since a browser is slow to lay out more. The page holds, and filters, them all."""


def run_report(
    name: str,
    settings: Mapping[str, Any],
    metrics: Mapping[str, Any],
    log: Sequence[Mapping[str, Any]],
    analyses: Mapping[str, Analysis],
) -> str:
    return render(
        "run.html",
        name=name,
        settings=flatten(settings),
        metrics=metrics,
        columns={
            split: metrics[split]
            for split in ("dev", "test", "test_not_in_train")
            if metrics[split]
        }
        | metrics.get("tests", {}),
        charts=learning_curves(log, metrics["train"]["best_epoch"]),
        analyses=analyses,
        titles=ALL_TITLES,
        slot_kinds=SLOT_KINDS,
        most=MOST_MISTAKES_SHOWN,
    )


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
        "kind_counts": _kind_counts,
        "tags": _tags,
        "intent_label": intent_label,
        "coverage_chart": coverage_chart,
        "reliability_diagram": reliability_diagram,
    }
    environment.tests["out_of_scope"] = means_out_of_scope
    return environment.get_template(template).render(content)


def _stretches(utterance: Utterance, other: Utterance) -> Iterator[tuple[str, Slot | None, bool]]:
    """The text in parts, each with its slot, if any, and whether `other` disagrees."""
    agreed = {(slot.start, slot.end, slot.kind) for slot in other.slots or ()}
    for text, slot in stretches(utterance):
        is_disputed = slot is not None and (slot.start, slot.end, slot.kind) not in agreed
        yield text, slot, is_disputed and other.slots is not None


def _worst_first(table: Mapping[str, LabelCounts]) -> list[tuple[str, LabelCounts]]:
    return sorted(table.items(), key=lambda row: (-row[1].mistakes, -row[1].gold, row[0]))


def _kind_counts(found: Analysis) -> dict[str, int]:
    counts = Counter(kind for mistake in found.mistakes for kind in mistake.kinds)
    return {kind: counts[kind] for kind in (*INTENT_KINDS, *SLOT_KINDS) if counts[kind]}


def _tags(mistake: Mistake) -> list[str]:
    """The kinds and labels under which the filter finds it."""
    return [
        *mistake.kinds,
        *(f"intent:{label}" for label in mistake.intents),
        *(f"slot:{label}" for label in mistake.slots),
    ]
