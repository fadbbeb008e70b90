"""The HTML reports and the model card. Jinja escapes the HTML, so users' text stays text."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from icsl_jax.config.settings import Settings, flatten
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
from icsl_jax.model.spec import ModelSpec
from icsl_jax.report.curves import coverage_chart, learning_curves, reliability_diagram
from icsl_jax.system import hub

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


def model_card(
    settings: Settings, spec: ModelSpec, utterances: int, metrics: Mapping[str, Any]
) -> str:
    """In the Hub's Markdown. It is published, so it names no folder and quotes no utterance."""
    start, teacher = settings.model.starting_point, settings.distil.teacher
    is_on_hub = "/" in start and hub.is_hub_id(start) and not Path(start).exists()
    labels, data = spec.labels, settings.data
    splits = [split for split in ("dev", "test") if metrics[split]]
    return render(
        "card.md",
        base_model=json.dumps(hub.split_revision(start)[0]) if is_on_hub else None,
        start=_code(start if is_on_hub else Path(start).name),
        teacher=teacher and _listed([Path(each).name for each in teacher.split(",")]),
        data=_code(Path(data.path).resolve().name if data.path else data.title),
        method=settings.method.path and _code(Path(settings.method.path).name),
        own_heads=spec.own_heads,
        settings=settings,
        utterances=utterances,
        epoch=metrics["train"]["best_epoch"],
        policy=labels.intent_policy,
        intents=_listed(labels.intents),
        slots=_listed(labels.slots),
        splits=splits,
        counts=[metrics[split]["n"] for split in splits],
        scores={
            title: [percent(metrics[split].get(key)) for split in splits]
            for key, title in ALL_TITLES.items()
            if any(metrics[split].get(key) is not None for split in splits)
        },
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(_code, names)) or "none"


def _code(text: str) -> str:
    """A code span, in which Markdown and HTML are plain text."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    gap = " " if len(fence) > 1 else ""
    return f"{fence}{gap}{' '.join(text.split())}{gap}{fence}"
