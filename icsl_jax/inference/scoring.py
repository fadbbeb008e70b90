"""Scoring a model on any data: `icsl evaluate`, and `icsl_jax.evaluate`."""

import logging
from typing import Any

from icsl_jax.data import rasa_sets
from icsl_jax.data.formats import ColumnNames
from icsl_jax.data.sources import Source, read, title_of
from icsl_jax.data.splits import one_split
from icsl_jax.errors import UserError
from icsl_jax.inference import evaluation
from icsl_jax.inference.loading import load
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.scores import Scores
from icsl_jax.runs.folder import Models

logger = logging.getLogger(__name__)


def evaluate(
    model: Predictor | Models,
    data: Source,
    *,
    split: str = "test",
    encoding: str = "utf-8",
    format: str | None = None,
    columns: ColumnNames = None,
    **loading: Any,
) -> Scores:
    """A model's scores and losses on a path, a benchmark or records.

    `split` chooses among several. A model that is not yet loaded takes the options of `load`.
    """
    if loading and isinstance(model, Predictor):
        raise UserError(f"The model is loaded already. Give {', '.join(loading)} to load().")
    everything, title = read(data, encoding, format=format, columns=columns), title_of(data)
    gold = one_split(everything, split, title)
    if len(gold) < len(everything):
        logger.info("Scoring the %s split. --split chooses another.", split)
    if all(utterance.intent is None and utterance.slots is None for utterance in gold):
        raise UserError(
            f'{title} has no "intent" and no "slots" to score. For text without labels, use '
            "`icsl predict`."
        )
    predictor = model if isinstance(model, Predictor) else load(model, **loading)
    gold = rasa_sets.respelt(gold, predictor.spec.labels.intent_ids)
    evaluation.warn_of_unknown_labels(predictor.spec.labels, gold)
    return evaluation.evaluate(predictor, gold)[0]
