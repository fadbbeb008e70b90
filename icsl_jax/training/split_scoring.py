"""Scoring a run's saved model on dev and its test sets, and storing the predictions."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

from icsl_jax.data.formats import read
from icsl_jax.data.record import Utterance
from icsl_jax.data.splits import Splits, content_hash
from icsl_jax.inference.confidence import choose
from icsl_jax.inference.evaluation import evaluate_read, warn_of_unknown_labels
from icsl_jax.inference.predictor import Predictor
from icsl_jax.inference.reading import Read
from icsl_jax.metrics.mistakes import Analysis, analyse, slot_values
from icsl_jax.metrics.scores import Scores, score
from icsl_jax.runs.folder import RunFolder
from icsl_jax.system import atomic


class Scored(NamedTuple):
    scores: Scores
    predictions: list[Utterance]
    tops: list[float | None]
    """What the threshold met on each line. A `confidence` is rounded, and may be a whole set's."""


def score_read(predictor: Predictor, reads: Iterable[Read]) -> Scored:
    labels, temperature = predictor.spec.labels, predictor.spec.calibration.temperature
    tops: list[float | None] = []

    # In passing, so that the network's outputs for a large test set are never all held.
    def noting_tops() -> Iterator[Read]:
        for utterance, log_probs in reads:
            if log_probs and labels.intents:
                tops.append(choose(log_probs.intents, temperature, labels.most_intents).top)
            else:
                tops.append(None)
            yield utterance, log_probs

    return Scored(*evaluate_read(predictor, noting_tops()), tops)


class SplitScorer:
    def __init__(self, folder: RunFolder, predictor: Predictor, splits: Splits, task: str) -> None:
        self._folder, self._predictor, self._splits, self._task = folder, predictor, splits, task
        self._synonyms, self._seen_values = splits.all_synonyms(), slot_values(splits.train)
        self.analyses: dict[str, Analysis] = {}
        """Of each split so far, for the report."""

    def store(self, name: str, metrics: dict[str, Any], scored: Scored | None = None) -> None:
        """Write a split's gold and predictions, and put its scores into `metrics`."""
        splits = self._splits
        given = (splits.parts | dict(splits.tests))[name]
        gold = self._synonyms.fill_in([utterance.for_task(self._task) for utterance in given])
        scores, predictions, _ = self._analyse(name, gold, scored)
        self._folder.claim_records(name)
        for path, records in zip(self._folder.records(name), (gold, predictions), strict=True):
            atomic.write_json_lines(path, (record.to_dict() for record in records))
        if name in splits.tests:
            warn_of_unknown_labels(self._predictor.spec.labels, gold, f" of the test set {name}")
            metrics.setdefault("tests", {})[name] = scores
            metrics.setdefault("test_hashes", {})[name] = content_hash(given)
        else:
            metrics[name] = scores
        if name == "test":
            is_new = [not repeated for repeated in splits.test_is_in_train()]
            metrics["test_not_in_train"] = score(
                *(list(compress(side, is_new)) for side in (gold, predictions))
            )

    def analyse_stored(self, name: str) -> None:
        """The network runs again, since the stored predictions lack what the threshold met."""
        if (gold := self._folder.records(name)[0]).is_file():
            self._analyse(name, read(gold), None)

    def _analyse(self, name: str, gold: Sequence[Utterance], scored: Scored | None) -> Scored:
        scored = scored or score_read(self._predictor, self._predictor.read(gold))
        threshold = self._predictor.spec.calibration.threshold
        self.analyses[name] = analyse(
            gold, scored.predictions, self._seen_values, scored.tops, threshold
        )
        return scored
