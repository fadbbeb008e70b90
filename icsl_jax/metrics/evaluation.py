"""Scoring a model, or any system's output, on labelled data."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import fields
from itertools import compress
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from jaxtyping import Bool

from icsl_jax.config.keys import DataSettings, Settings
from icsl_jax.config.method_file import read_copy
from icsl_jax.data import benchmarks
from icsl_jax.data.formats import ColumnNames, rasa
from icsl_jax.data.labels import Labels
from icsl_jax.data.record import Utterance, means_out_of_scope
from icsl_jax.data.sources import Source, name_of, read_source, title_of
from icsl_jax.data.splits import one_split
from icsl_jax.errors import UserError, list_names
from icsl_jax.inference.batching import ForwardResult
from icsl_jax.inference.loading import load
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.breakdown import break_down, find_field
from icsl_jax.metrics.custom_scores import CustomScores
from icsl_jax.metrics.scores import Scores, compute_scores
from icsl_jax.recipe import Recipe
from icsl_jax.storage import model_folder
from icsl_jax.storage.run_folder import Models, find_models, run_of
from icsl_jax.storage.trained_lines import TrainedLines

logger = logging.getLogger(__name__)
Scored = tuple[Scores, list[Utterance]]
"""The scores, and the predictions that they are of."""
_NO_CUSTOM_SCORES = CustomScores(Recipe())


def evaluate(
    model: Predictor | Models,
    data: Source,
    *,
    split: str = "test",
    encoding: str = "utf-8",
    format: str | None = None,
    columns: ColumnNames = None,
    by: str | None = None,
    **loading: Any,
) -> dict[str, Any]:
    """A model's scores and losses on a path, a benchmark or records.

    `split` chooses among several. A model that is not yet loaded takes the options of `load`.
    If it has trained on some of the lines, the key `not_in_train` has the scores on the others.
    With the name of a field as `by`, the key `by` has the scores for each of its values.
    """
    if loading and isinstance(model, Predictor):
        raise UserError(f"The model is loaded already. Give {', '.join(loading)} to load().")
    folders = model.folders if isinstance(model, Predictor) else model
    gold = read_split(folders, data, split, encoding, format, columns)
    field = by and find_field(by, gold)
    predictor = model if isinstance(model, Predictor) else load(model, **loading)
    gold = as_gold(predictor, gold)
    warn_of_unknown_labels(predictor.spec.labels, gold)
    scores, predictions = score_model(predictor, gold)
    own = _NO_CUSTOM_SCORES
    if not isinstance(model, Predictor) and loading.get("trust_code"):
        own = _custom_scores(predictor.folders[0])
    found: dict[str, Any] = scores | own(gold, predictions)
    if (is_seen := is_trained_on(predictor, gold)).any():
        found["not_in_train"] = score_unseen(gold, predictions, is_seen, own)
    if field:
        found["by"] = break_down(gold, predictions, field, own.with_usual)
    return found


def read_split(
    model: Models,
    data: Source,
    split: str,
    encoding: str,
    format: str | None,
    columns: ColumnNames,
    needs_labels: bool = True,
) -> list[Utterance]:
    """The lines that a model is to be run on."""
    document = read_source(data, encoding, format, columns, takes_plain_text=not needs_labels)
    lines = one_split(in_own_fold(model, data, document.with_canonicals()), split, title_of(data))
    if len(lines) < len(document.utterances):
        logger.info("Scoring the %s split. --split chooses another.", split)
    if needs_labels:
        document.require_labels(lines, title_of(data))
    return lines


def as_gold(predictor: Predictor, lines: Sequence[Utterance]) -> list[Utterance]:
    """With the labels of the model's task, in its spelling."""
    gold = (utterance.for_task(predictor.spec.task) for utterance in lines)
    return rasa.respelt(gold, predictor.spec.labels.intent_ids)


def is_trained_on(predictor: Predictor, lines: Sequence[Utterance]) -> Bool[np.ndarray, " lines"]:
    seen = [TrainedLines.of_model(each).among(lines) for each in predictor.folders]
    return np.asarray(np.any(seen, 0))


def in_own_fold(model: Models, data: Source, utterances: list[Utterance]) -> list[Utterance]:
    """What `data` gave, in the first model's own splits if it is a benchmark that has several."""
    if not benchmarks.has_folds(name := name_of(data)):
        return utterances
    settings = model_folder.read_description(find_models(model)[0])["settings"]
    return benchmarks.in_fold(name, utterances, DataSettings(**settings["data"]))


def score_unseen(
    gold: Sequence[Utterance],
    predictions: Sequence[Utterance],
    is_seen: Bool[np.ndarray, " lines"],
    own: CustomScores,
) -> Scores:
    return own.with_usual(*(list(compress(side, ~is_seen)) for side in (gold, predictions)))


def _custom_scores(folder: Path) -> CustomScores:
    """From the copy of the method that the model's run holds, or else the model itself."""
    if (run := run_of(folder)) and run.method.is_file():
        stored = run.read_config()
        sections = {each.name: stored[each.name] for each in fields(Settings)}
        return CustomScores.of(*read_copy(run.method, sections))
    if (spec := model_folder.read_spec(folder)).custom:
        return CustomScores.of(*model_folder.read_method(folder, spec, trust_code=True))
    return _NO_CUSTOM_SCORES


def score(
    gold: Source,
    predicted: Source,
    *,
    split: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    columns: ColumnNames = None,
    by: str | None = None,
) -> dict[str, Any]:
    """The scores of predictions for the same texts, in order. Each side is a path or records.

    `split`, `format`, `columns` and the field `by` are those of `gold`.
    """
    document, title = read_source(gold, encoding, format, columns, "gold"), title_of(gold, "gold")
    true = document.with_canonicals()
    if split:
        true = one_split(true, split, title)
    document.require_labels(true, title)
    output = read_source(predicted, encoding, title="predicted")
    guessed = output.with_canonicals()
    # Finding no slots is an answer, and a blank text gets none.
    if all(u.slots is None for u in guessed) and any(u.text.strip() for u in guessed):
        output.require_labels(guessed, title_of(predicted, "predicted"))
    given = {frozenset(utterance.intents) for utterance in guessed}
    true = rasa.respelt(true, lambda utterance: frozenset(utterance.intents) in given)
    scores: dict[str, Any] = compute_scores(true, guessed)
    return scores | {"by": break_down(true, guessed, find_field(by, true))} if by else scores


def score_model(predictor: Predictor, gold: Sequence[Utterance]) -> Scored:
    return score_results(predictor, predictor.forward(gold))


def score_results(predictor: Predictor, results: Iterable[ForwardResult]) -> Scored:
    """Each loss is a mean over the labels that the model knows."""
    gold, predictions, intent_losses, slot_losses = [], [], [], []
    for given, log_probs in results:
        gold.append(utterance := given.for_task(predictor.spec.task))
        predictions.append(predictor.decode(utterance, log_probs))
        of_intent, of_words = predictor.loss_terms(utterance, log_probs)
        intent_losses += of_intent
        slot_losses += of_words
    losses = {"intent_loss": intent_losses, "slot_loss": slot_losses}
    scores = compute_scores(gold, predictions) | {
        name: fmean(each) if each else None for name, each in losses.items()
    }
    return scores, predictions


def warn_of_unknown_labels(labels: Labels, gold: Sequence[Utterance], of: str = "") -> None:
    if unknown := [name for name in labels.unknown(gold) if not means_out_of_scope(name)]:
        logger.warning(
            "These labels%s are not in train, so they count as wrong: %s.",
            of,
            list_names(unknown, 10),
        )
