"""A saved model's card, in the Markdown that the Hugging Face Hub shows."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from icsl_jax.config.settings import Settings
from icsl_jax.metrics.scores import ALL_TITLES, percent
from icsl_jax.model.spec import ModelSpec
from icsl_jax.report.pages import render
from icsl_jax.system import hub


def model_card(
    settings: Settings, spec: ModelSpec, utterances: int, metrics: Mapping[str, Any]
) -> str:
    """It gets published, so it names files without their folders and quotes no utterance."""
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
