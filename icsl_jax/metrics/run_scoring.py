"""Scoring a run's saved model on dev and its test sets, and storing the predictions."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from icsl_jax.data.record import Utterance
from icsl_jax.data.sources import read
from icsl_jax.data.splits import Splits, content_hash, fields_hash
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.breakdown import usual_breakdowns
from icsl_jax.metrics.evaluation import Scored, score_model, warn_of_unknown_labels
from icsl_jax.metrics.mistakes import Analysis, analyse, slot_values
from icsl_jax.metrics.own_scores import OwnScores
from icsl_jax.storage.run_folder import ANOTHER_WORKDIR, RunFolder
from icsl_jax.system import atomic


class SplitScorer:
    def __init__(
        self, folder: RunFolder, predictor: Predictor, splits: Splits, own: OwnScores
    ) -> None:
        self._folder, self._predictor, self._splits, self._own = folder, predictor, splits, own
        self._task = own.settings.model.task
        self._synonyms, self._seen_values = splits.all_synonyms(), slot_values(splits.train)
        self.analyses: dict[str, Analysis] = {}
        """Of each split so far, for the report."""

    def store(self, name: str, metrics: dict[str, Any], scored: Scored | None = None) -> None:
        """Write a split's gold and predictions, and put its scores into `metrics`."""
        splits = self._splits
        given = (splits.parts | dict(splits.tests))[name]
        gold = self._synonyms.fill_in([utterance.for_task(self._task) for utterance in given])
        scores, predictions = scored or score_model(self._predictor, gold)
        scores = scores | self._own(gold, predictions)
        self._analyse(name, gold, predictions)
        contents = {
            path: "".join(f"{atomic.json_line(each.to_dict())}\n" for each in records).encode()
            for path, records in zip(self._folder.records(name), (gold, predictions), strict=True)
        }
        self._folder.manifest.write(contents, "rename the test set")
        if name in splits.tests:
            warn_of_unknown_labels(self._predictor.spec.labels, gold, f" of the test set {name}")
            metrics.setdefault("tests", {})[name] = scores
            metrics.setdefault("test_hashes", {})[name] = content_hash(given)
            metrics.setdefault("test_field_hashes", {})[name] = fields_hash(given)
        else:
            metrics[name] = scores
        if name != "dev":
            self._store_lines_not_in_train(name, metrics, gold, predictions)

    def _store_lines_not_in_train(
        self,
        name: str,
        metrics: dict[str, Any],
        gold: Sequence[Utterance],
        predictions: Sequence[Utterance],
    ) -> None:
        folder, seen = self._folder, self._splits.lines_in_train(name)
        is_new = np.isin(np.arange(1, len(gold) + 1), seen, invert=True)
        sides = (list(compress(side, is_new)) for side in (gold, predictions))
        scores = self._own.with_usual(*sides)
        if name == "test":
            metrics["test_not_in_train"] = scores
        else:
            metrics.setdefault("tests_not_in_train", {})[name] = scores
        lines = atomic.json_line(folder.read_lines_in_train() | {name: seen}) + "\n"
        folder.manifest.write({folder.lines_in_train: lines.encode()}, ANOTHER_WORKDIR)

    def analyse_stored(self, name: str) -> None:
        gold_file, predicted_file = self._folder.records(name)
        if not gold_file.is_file():
            return
        gold, predictions = (
            read(gold_file),
            read(predicted_file) if predicted_file.is_file() else [],
        )
        lacks_scope = any(p.intent and p.in_scope_confidence is None for p in predictions)
        if len(predictions) != len(gold) or lacks_scope:
            predictions = score_model(self._predictor, gold)[1]
        self._analyse(name, gold, predictions)

    def _analyse(
        self, name: str, gold: Sequence[Utterance], predictions: Sequence[Utterance]
    ) -> None:
        threshold = self._predictor.spec.calibration.threshold
        self.analyses[name] = analyse(gold, predictions, self._seen_values, threshold)
        self.analyses[name].breakdowns = usual_breakdowns(gold, predictions, self._own.with_usual)
