"""The HTML reports and the model card. Jinja escapes the HTML, so users' text stays text."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from icsl_jax.config.keys import BUILT_IN_ADAPTER, Settings
from icsl_jax.config.method_file import listed_paths
from icsl_jax.config.settings import flatten
from icsl_jax.data.record import Slot, Utterance, means_out_of_scope, stretches
from icsl_jax.metrics.breakdown import headline_titles
from icsl_jax.metrics.mistakes import (
    INTENT_KINDS,
    OUT_OF_SCOPE,
    SLOT_KINDS,
    Analysis,
    LabelCounts,
    Mistake,
    Pair,
    intent_label,
)
from icsl_jax.metrics.scores import percent, score_rows, titles_of
from icsl_jax.model.spec import ModelSpec
from icsl_jax.report.curves import coverage_chart, learning_curves, reliability_diagram
from icsl_jax.report.places import Places
from icsl_jax.report.repeating import Repeat
from icsl_jax.storage.run_metrics import (
    describe_stop,
    score_columns,
    scored_splits,
    scores_not_in_train,
)
from icsl_jax.storage.sharing import LOCAL, without_paths
from icsl_jax.system import hub

MOST_MISTAKES_SHOWN = 500
"""At first, since a browser is slow to lay out more. The page holds, and filters, them all."""
MOST_CONFUSIONS_SHOWN = 10


def run_report(
    name: str,
    settings: Mapping[str, Any],
    metrics: Mapping[str, Any],
    log: Sequence[Mapping[str, Any]],
    analyses: Mapping[str, Analysis],
    repeat: Repeat,
    places: Places | None = None,
) -> str:
    columns = score_columns(metrics, scored_splits(metrics))
    return render(
        "run.html",
        name=name,
        settings=flatten(settings),
        metrics=metrics,
        columns=columns,
        stop=describe_stop(metrics),
        charts=learning_curves(log, metrics["train"]["best_epoch"]),
        analyses=analyses,
        repeat=repeat,
        places=places and json.dumps(places, separators=(",", ":")),
        titles=titles_of(columns.values()),
        kinds=(*INTENT_KINDS, *SLOT_KINDS),
        slot_kinds=SLOT_KINDS,
        outside=OUT_OF_SCOPE,
        most=MOST_MISTAKES_SHOWN,
    )


def render(template: str, **content: Any) -> str:
    return _environment(template.endswith(".html")).get_template(template).render(content)


@cache
def _environment(is_html: bool) -> Environment:
    """It keeps the templates that it has compiled, which takes longer than filling them in."""
    environment = Environment(
        loader=PackageLoader("icsl_jax.report"),
        autoescape=is_html,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "headline_titles": headline_titles,
        "stretches": _stretches,
        "worst_first": _worst_first,
        "tags": _tags,
        "pair_tag": _pair_tag,
        "commonest": _commonest,
        "tag_counts": _tag_counts,
        "intent_label": intent_label,
        "coverage_chart": coverage_chart,
        "reliability_diagram": reliability_diagram,
    }
    environment.tests["out_of_scope"] = means_out_of_scope
    return environment


def _stretches(utterance: Utterance, other: Utterance) -> Iterator[tuple[str, Slot | None, bool]]:
    """The text in parts, each with its slot, if any, and whether `other` disagrees."""
    agreed = {(slot.start, slot.end, slot.kind) for slot in other.slots or ()}
    for text, slot in stretches(utterance):
        is_disputed = slot is not None and (slot.start, slot.end, slot.kind) not in agreed
        yield text, slot, is_disputed and other.slots is not None


def _worst_first(table: Mapping[str, LabelCounts]) -> list[tuple[str, LabelCounts]]:
    return sorted(table.items(), key=lambda row: (-row[1].mistakes, -row[1].gold, row[0]))


def _tags(mistake: Mistake) -> list[str]:
    """The kinds, labels and confusions under which the filter finds it."""
    return [
        *mistake.kinds,
        *(f"intent:{label}" for label in mistake.intents),
        *(f"slot:{label}" for label in mistake.slots),
        *(_pair_tag(pair, "intent") for pair in mistake.intent_confusions),
        *(_pair_tag(pair, "slot") for pair in dict.fromkeys(mistake.slot_confusions)),
    ]


def _pair_tag(pair: Pair, group: str) -> str:
    """In JSON, since a label may hold any separator."""
    return f"{group}s:{json.dumps(pair, ensure_ascii=False)}"


def _tag_counts(found: Analysis) -> Counter[str]:
    return Counter(tag for mistake in found.mistakes for tag in _tags(mistake))


def _commonest(pairs: Counter[Pair]) -> list[tuple[Pair, int]]:
    return pairs.most_common(MOST_CONFUSIONS_SHOWN)


def model_card(
    settings: Settings, spec: ModelSpec, utterances: int, metrics: Mapping[str, Any]
) -> str:
    """In the Hub's Markdown. It is published, so it names no folder and quotes no utterance."""
    public, labels = without_paths(asdict(settings)), spec.labels
    start, teacher, data = public.model.starting_point, public.distil.teacher, public.data.title
    is_on_hub = "/" in start and start != LOCAL
    return render(
        "card.md",
        base_model=json.dumps(hub.split_revision(start)[0]) if is_on_hub else None,
        start=_model_name(start),
        has_our_adapter=settings.model.adapter == BUILT_IN_ADAPTER,
        teacher=teacher and ", ".join(map(_model_name, teacher.split(","))),
        data="local data" if data == LOCAL else _code(Path(data).name),
        methods=[_code(path.name) for path in listed_paths(public.method.path)],
        custom_heads=spec.custom_heads,
        custom=spec.custom,
        settings=public,
        utterances=utterances,
        epoch=metrics["train"]["best_epoch"],
        stop=describe_stop(metrics),
        policy=labels.intent_policy,
        intents=_listed(labels.intents),
        slots=_listed(labels.slots),
        table=card_table(metrics),
        has_overlap=scores_not_in_train(metrics, "test"),
    )


def card_table(metrics: Mapping[str, Any]) -> str:
    """Empty if nothing was scored."""
    if not (columns := score_columns(metrics, ("dev", "test"))):
        return ""
    rows = [["percent", *columns], *score_rows(columns.values())]
    header, *lines = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|---|" + "---|" * len(columns), *lines])


def _model_name(name: str) -> str:
    return "a local model" if name == LOCAL else _code(name)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(_code, names)) or "none"


def _code(text: str) -> str:
    """A code span, in which Markdown and HTML are plain text."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    gap = " " if len(fence) > 1 else ""
    return f"{fence}{gap}{' '.join(text.split())}{gap}{fence}"
