"""Scoring a run's saved model. Every split is scored each time, so all are of one threshold."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from icsl_jax.data.record import Utterance
from icsl_jax.data.splits import Splits, content_hash, fields_hash
from icsl_jax.errors import UserError
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.breakdown import usual_breakdowns
from icsl_jax.metrics.custom_scores import CustomScores
from icsl_jax.metrics.evaluation import Scored, score_model, score_unseen, warn_of_unknown_labels
from icsl_jax.metrics.mistakes import Analysis, analyse, slot_values
from icsl_jax.metrics.scores import Scores
from icsl_jax.storage.model_folder import DESCRIPTION
from icsl_jax.storage.run_folder import RunFolder
from icsl_jax.storage.run_metrics import scored_splits, scores_on
from icsl_jax.storage.trained_lines import TrainedLines, has_exact_lines
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)
_BY_NAME = ("tests", "tests_not_in_train", "test_hashes", "test_field_hashes")


@dataclass
class ScoredSplits:
    metrics: dict[str, Any]
    files: dict[Path, bytes] = field(default_factory=dict)
    """The gold and the predictions, yet to be written."""
    analyses: dict[str, Analysis] = field(default_factory=dict)


def score_splits(
    folder: RunFolder,
    predictor: Predictor,
    splits: Splits,
    own: CustomScores,
    stored: Mapping[str, Any],
    earlier: Mapping[str, list[Utterance]],
    dev: Scored | None = None,
) -> ScoredSplits:
    """`stored` is the run's metrics so far, and `earlier` has test sets that `splits` may lack.

    `dev` spares running the model on that again.
    """
    found = ScoredSplits({key: value for key, value in stored.items() if key not in _BY_NAME})
    metrics, task = found.metrics, own.recipe.config.model.task
    if has_exact_lines(folder):
        trained = TrainedLines.of_model(folder.model)
    else:
        trained = TrainedLines({}).followed_by(splits.train)
    parts = {"dev": splits.dev}
    if own.recipe.config.train.score_test:
        parts |= {"test": splits.test, **earlier, **splits.tests}
    synonyms, seen_values = splits.all_synonyms(), slot_values(splits.train)
    threshold, in_train = predictor.spec.calibration.threshold, dict[str, list[int]]()
    for name in (name for name in earlier if not parts.get(name)):
        _check_still_holds(folder, name)
        for key in (key for key in _BY_NAME if name in stored.get(key, {})):
            metrics.setdefault(key, {})[name] = stored[key][name]
        in_train |= {k: lines for k, lines in folder.read_lines_in_train().items() if k == name}
    for name in filter(parts.get, parts):
        gold = synonyms.fill_in([utterance.for_task(task) for utterance in parts[name]])
        scores, predictions = dev if dev and name == "dev" else score_model(predictor, gold)
        scores = _settled(scores | own(gold, predictions), scores_on(stored, name))
        for path, records in zip(folder.records(name), (gold, predictions), strict=True):
            found.files[path] = _json_lines([each.to_dict() for each in records])
        found.analyses[name] = analyse(gold, predictions, seen_values, threshold)
        found.analyses[name].breakdowns = usual_breakdowns(gold, predictions, own.with_usual)
        is_seen = trained.among(gold)
        in_train[name] = (1 + np.flatnonzero(is_seen)).tolist()
        rest = score_unseen(gold, predictions, is_seen, own)
        if name in ("dev", "test"):
            metrics[name] = scores
            metrics[f"{name}_not_in_train"] = _settled(rest, stored.get(f"{name}_not_in_train"))
            continue
        hashes = [stored.get(key, {}).get(name) for key in _BY_NAME[2:]]
        if name in splits.tests:  # They are of the set as it was given, and not of the run's copy.
            hashes = [content_hash(parts[name]), fields_hash(parts[name])]
        if hashes[0] != stored.get("test_hashes", {}).get(name):
            warn_of_unknown_labels(predictor.spec.labels, gold, f" of the test set {name}")
        for key, value in zip(_BY_NAME, (scores, rest, *hashes), strict=True):
            metrics.setdefault(key, {})[name] = value
    if in_train:
        found.files[folder.lines_in_train] = _json_lines([in_train])
    _warn_of_changes(stored, metrics, threshold)
    return found


def _check_still_holds(folder: RunFolder, name: str) -> None:
    """A set that cannot be scored again keeps its scores, unless the threshold may have moved."""
    lost = f"The run has lost its copy of the test set {name}"
    if not folder.manifest.is_unedited(folder.model / DESCRIPTION):
        raise UserError(
            f"{lost}, and {DESCRIPTION} may have been edited since that was scored. Give that set "
            f"again too, as --test {name}=FILE, or restore {folder.records(name)[0]}."
        )
    logger.warning("%s, so the report has its scores but not its errors.", lost)


def _settled(scores: Scores, stored: Scores | None) -> Scores:
    """Stored scores stay as they are if only another machine's rounding would change them."""

    def repeats(then: float | None, now: float | None) -> bool:
        if isinstance(then, float) and isinstance(now, float):
            return math.isclose(then, now, abs_tol=1e-5)
        return then == now

    return stored if stored and all(repeats(stored[k], scores.get(k)) for k in stored) else scores


def _warn_of_changes(old: Mapping[str, Any], new: Mapping[str, Any], threshold: float) -> None:
    moved = []
    for name in scored_splits(old):
        then, now = (each.get("test_hashes", {}).get(name) for each in (old, new))
        if then and then != now:
            logger.warning("The test set %s has changed, so its scores are replaced.", name)
        elif scores_on(old, name) != scores_on(new, name):
            moved.append(name)
    if moved:
        logger.warning(
            "The scores on %s are replaced by those of the model as it is now, at threshold %.4f.",
            ", ".join(moved),
            threshold,
        )


def _json_lines(records: Sequence[Any]) -> bytes:
    return "".join(f"{atomic.json_line(record)}\n" for record in records).encode()
