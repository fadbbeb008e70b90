"""A copy of a model whose confidences and threshold are fitted to labelled traffic."""

import json
import logging
import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from difflib import get_close_matches
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from icsl_jax.data.formats import ColumnNames
from icsl_jax.data.labels import Labels
from icsl_jax.data.record import Utterance, means_out_of_scope
from icsl_jax.data.sources import Source, title_of
from icsl_jax.errors import UserError, list_names
from icsl_jax.inference.calibrating import fit_confidences
from icsl_jax.inference.loading import load
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.evaluation import as_gold, is_trained_on, read_split, score_results
from icsl_jax.metrics.reliability import keepable, sweep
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
    outside = sum(means_out_of_scope(each.intent) for each in gold)
    if precision_at_least:
        least = _for_precision(gold, [new.decode(*each) for each in results], precision_at_least)
        new = old.with_spec(replace(old.spec, calibration=replace(fitted, threshold=least)))
    elif old.spec.labels.intents and outside < threshold.FEWEST_OF_A_KIND:
        logger.warning(
            "Fewer than %d lines are labelled oos, so rejection cannot be made any stricter.",
            threshold.FEWEST_OF_A_KIND,
        )
    found: dict[str, Any] = {"model": str(folder)}
    for name, each in (("before", old), ("after", new)):
        scores, answers = score_results(each, results)
        swept = sweep(gold, answers, each.spec.calibration.threshold)
        found[name] = scores | {
            "threshold": each.spec.calibration.threshold,
            "answered": swept and swept.own.share_kept,
            "precision": swept and swept.own.accuracy,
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
    unknown = _unknown_intents(model.spec.labels, gold, title)
    return [replace(u, intent="oos") if u.intent in unknown else u for u in gold]


def _unknown_intents(labels: Labels, gold: Sequence[Utterance], title: str) -> list[str]:
    """Those that count as out of scope. A misspelt one would get its good requests rejected."""
    known = {name for each in labels.intent_sets for name in each}
    if not known:
        return []
    lacking = {u.intent for u in gold if u.intent and known.isdisjoint(u.intents)}
    names = sorted(name for name in lacking if not means_out_of_scope(name))
    spellings = {name.casefold(): name for name in sorted(known) if not means_out_of_scope(name)}
    if misspelt := [
        f"{name} (the model has {spellings[near]})"
        for name in names
        for near in get_close_matches(name.casefold(), spellings, n=1, cutoff=0.8)
    ]:
        raise UserError(
            f"{title} has intents that look misspelt: {list_names(misspelt, 10)}. Correct them or, "
            "if they are other intents, label their lines oos."
        )
    if names:
        logger.warning(
            "The model lacks these intents, so their lines count as out of scope: %s.",
            list_names(names, 10),
        )
    return names


def _for_precision(gold: Sequence[Utterance], answers: Sequence[Utterance], least: float) -> float:
    judged = [each for _, each in keepable(gold, answers)]
    confidences = np.array([each.confidence for each in judged])
    is_right = np.array([each.is_right for each in judged], bool)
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
