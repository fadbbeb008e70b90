"""Whether a model may take another's place: comparing two on any data, and the verdict."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import compress
from typing import Any

from icsl_jax.data.formats import ColumnNames
from icsl_jax.data.record import Utterance
from icsl_jax.data.sources import Source, title_of
from icsl_jax.errors import UserError
from icsl_jax.inference.loading import load
from icsl_jax.metrics.changes import LISTED_UNDER, changed_answers, changes
from icsl_jax.metrics.evaluation import as_gold, is_trained_on, read_split
from icsl_jax.metrics.paired import CONFIDENCE, holm, paired_difference
from icsl_jax.metrics.scores import tallies
from icsl_jax.storage.run_folder import Models

Differences = dict[str, dict[str, Any] | None]
"""By score: the fields of a `Difference`, or `None` where a side does not have that score."""
CHANGED = "changed"


def compare_models(
    a: Models,
    b: Models,
    data: Source,
    split: str,
    encoding: str,
    format: str | None,
    columns: ColumnNames,
    trust_code: bool,
) -> Differences:
    """The labelled lines are scored. The key `changed` is about all the lines."""
    lines = read_split(a, data, split, encoding, format, columns, needs_labels=False)
    if not lines:
        raise UserError(f"{title_of(data)} has no text to compare the models on.")
    models = [load(each, trust_code=trust_code) for each in (a, b)]
    if len({model.spec.task for model in models} - {"joint"}) > 1:
        raise UserError(f"{a} and {b} have no task in common, so they cannot be compared.")
    answers = [model.predict(lines) for model in models]
    found: Differences = {}
    if any(line.intent or line.slots for line in lines):
        golds = [as_gold(model, lines) for model in models]
        found = _differences(golds, answers, [True] * len(lines))
        is_new = ~(is_trained_on(models[0], lines) | is_trained_on(models[1], lines))
        rest = {} if is_new.all() else _differences(golds, answers, is_new.tolist())
        listed = changes(golds[0], answers[:1], answers[1:])
        for name, each in found.items():
            if each:
                each |= listed.get(name, {})
            if each and rest:
                each["not_in_train"] = {"n": int(is_new.sum())} | (rest.get(name) or {})
    return found | {CHANGED: {"n": len(lines), "lines": changed_answers(lines, *answers)}}


def _differences(
    golds: Sequence[list[Utterance]], answers: Sequence[list[Utterance]], chosen: list[bool]
) -> Differences:
    a, b = (
        tallies(*(list(compress(each, chosen)) for each in side))
        for side in zip(golds, answers, strict=True)
    )
    found = {name: paired_difference([a[name]], [b[name]]) for name in a}
    return {name: asdict(each) if each else None for name, each in found.items()}


def clearly_worse(found: Differences) -> list[str]:
    """Of what users are served, the scores in which B is worse beyond chance.

    Lines that B has trained on would flatter it, so the others are judged alone too.
    """
    scored = {name: each for name in LISTED_UNDER if (each := found.get(name))}
    if not scored:
        raise UserError("--check needs at least two labelled lines to judge by. Give such data.")
    worse = set()
    for part in (scored, {name: each.get("not_in_train", {}) for name, each in scored.items()}):
        tested = {name: each for name, each in part.items() if "p" in each}
        for name, p in zip(tested, holm([each["p"] for each in tested.values()]), strict=True):
            if p < 1 - CONFIDENCE and tested[name]["difference"] < 0:
                worse.add(name)
    return [name for name in scored if name in worse]
