"""A copy of a model whose confidences and threshold are fitted to labelled traffic."""

import json
import logging
import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from icsl_jax.data.formats import ColumnNames
from icsl_jax.data.record import Utterance, means_out_of_scope
from icsl_jax.data.sources import Source, title_of
from icsl_jax.errors import UserError, list_names
from icsl_jax.inference.calibrating import fit_confidences
from icsl_jax.inference.loading import load
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.evaluation import as_gold, is_trained_on, read_split, score_results
from icsl_jax.rejection import threshold
from icsl_jax.storage.model_folder import CARD, DESCRIPTION, GRAPH, WRITTEN
from icsl_jax.storage.run_folder import find_model, run_of
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)
FEWEST_LINES = 2 * threshold.FEWEST_OF_A_KIND
_NOTE = "\n## Calibration\n"


def calibrate(
    model: str | os.PathLike[str],
    data: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    precision_at_least: float | None = None,
    split: str = "dev",
    encoding: str = "utf-8",
    format: str | None = None,
    columns: ColumnNames = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Write the new model to `out`. Gives that path, and the scores on `data` before and after.

    The threshold is the most accurate one, or the lowest at which a share of `precision_at_least`
    of the answers has the right intents.
    """
    if precision_at_least is not None and not 0 < precision_at_least < 1:
        raise UserError(f"The precision must lie between 0 and 1, not at {precision_at_least}.")
    source = find_model(model)
    folder = Path(out) if out else _default_folder(model, source)
    _check_is_free(folder, source)
    lines = read_split(source, data, split, encoding, format, columns)
    old = load(source, trust_code=trust_code)
    if old.spec.labels.intents and not old.spec.scope:
        raise UserError(f"{model} has no out-of-scope score to calibrate. Train it again.")
    gold = _traffic(old, as_gold(old, lines), title_of(data))
    results = list(old.forward(gold))
    fitted = fit_confidences(old.spec, results)
    new = old.with_spec(replace(old.spec, calibration=fitted))
    if precision_at_least:
        least = _for_precision(gold, score_results(new, results)[1], precision_at_least)
        new = old.with_spec(replace(old.spec, calibration=replace(fitted, threshold=least)))
    elif old.spec.labels.intents and _count_outside(gold) < threshold.FEWEST_OF_A_KIND:
        logger.warning(
            "Fewer than %d lines are labelled oos, so rejection cannot be made any stricter.",
            threshold.FEWEST_OF_A_KIND,
        )
    found: dict[str, Any] = {"model": str(folder)}
    for name, each in (("before", old), ("after", new)):
        scores, answers = score_results(each, results)
        is_right = _judged(gold, [None if a.out_of_scope else a for a in answers])[1]
        found[name] = scores | {
            "threshold": each.spec.calibration.threshold,
            "answered": len(is_right) / len(gold),
            "precision": float(is_right.mean()) if len(is_right) else None,
        }
    _write(source, folder, new, len(gold))
    return found


def _traffic(model: Predictor, lines: Sequence[Utterance], title: str) -> list[Utterance]:
    """The lines that can judge the model."""
    is_new = ~is_trained_on(model, lines)
    gold = [u for u in compress(lines, is_new) if u.is_labelled and not u.is_predicted]
    if len(gold) < len(lines):
        logger.warning(
            "%d of the %d lines are left out: the model has trained on them, they have no label, "
            "or their label is a model's guess.",
            *(len(lines) - len(gold), len(lines)),
        )
    if len(gold) < FEWEST_LINES:
        raise UserError(
            f"{title} is too small to calibrate on: it has {len(gold)} new labelled lines. Give at "
            f"least {FEWEST_LINES}, and better 100."
        )
    labels = model.spec.labels
    unknown = {u.intent for u in gold if u.intent and labels.intents and not labels.intent_ids(u)}
    # Several intents that train never joined are still known.
    known = {name for each in labels.intent_sets for name in each}
    unknown = {u.intent for u in gold if u.intent in unknown and known.isdisjoint(u.intents)}
    if names := sorted(str(name) for name in unknown if not means_out_of_scope(name)):
        logger.warning(
            "The model lacks these intents, so their lines count as out of scope: %s.",
            list_names(names, 10),
        )
    return [replace(u, intent="oos") if u.intent in unknown else u for u in gold]


def _count_outside(gold: Sequence[Utterance]) -> int:
    return sum(means_out_of_scope(each.intent) for each in gold)


def _judged(
    gold: Sequence[Utterance], answers: Sequence[Utterance | None]
) -> tuple[np.ndarray, np.ndarray]:
    """The in-scope confidence of each answer that a threshold could keep, and if it is right."""
    kept = [
        (answer.in_scope_confidence, set(true.intents) == set(answer.intents))
        for true, answer in zip(gold, answers, strict=True)
        if answer and true.intent is not None and answer.intent is not None
        if not means_out_of_scope(answer.intent)
    ]
    return np.array([each[0] for each in kept]), np.array([each[1] for each in kept], bool)


def _for_precision(gold: Sequence[Utterance], answers: Sequence[Utterance], least: float) -> float:
    confidences, is_right = _judged(gold, answers)
    if not len(is_right):
        raise UserError("A precision is of intents, which the model or the data lacks.")
    if (found := threshold.threshold_for_precision(confidences, is_right, least)) is not None:
        return found
    needed = threshold.fewest_for_precision(least)
    surest = is_right[np.argsort(-confidences, kind="stable")[:needed]]
    raise UserError(
        f"The sample is too small to show a precision of {least}, or the model cannot reach it. "
        f"That takes {needed} right answers with no wrong one among them, and more for each wrong "
        f"one. Of its {len(surest)} surest answers, {surest.sum()} are right. Label more traffic, "
        "or ask for less."
    )


def _default_folder(model: str | os.PathLike[str], source: Path) -> Path:
    if not Path(model).exists():  # It is on the Hub.
        return Path(f"{Path(model).name}-calibrated")
    run = run_of(source)
    return Path(os.path.relpath(f"{(run.path if run else source).resolve()}-calibrated"))


def _check_is_free(folder: Path, source: Path) -> None:
    if folder.is_file() or atomic.contents(folder) or source.resolve() in folder.resolve().parents:
        raise UserError(f"{folder} is in use. Delete it, or give a new folder with --out.")


def _write(source: Path, folder: Path, model: Predictor, lines: int) -> None:
    calibration = model.spec.calibration
    with atomic.replacing(folder, last=DESCRIPTION) as partial:
        partial.mkdir()
        for path in filter(Path.exists, (source / name for name in (*WRITTEN, GRAPH))):
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, partial / path.name)
        stored = json.loads((source / DESCRIPTION).read_bytes())
        atomic.write_json(partial / DESCRIPTION, stored | {"calibration": asdict(calibration)})
        if (card := partial / CARD).is_file():
            note = (
                f"{_NOTE}\nIts confidences were fitted again, on {lines:,} labelled requests, and "
                f"its threshold is {calibration.threshold}. The scores above are from before.\n"
            )
            atomic.write_text(card, card.read_text("utf-8").partition(_NOTE)[0] + note)
        _check_is_free(folder, source)
