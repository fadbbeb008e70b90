"""Scoring a model on labelled data."""

import logging
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from icsl_jax.data.examples import word_targets
from icsl_jax.data.labels import NO_LABEL, Labels
from icsl_jax.data.record import Utterance, means_out_of_scope
from icsl_jax.errors import list_names
from icsl_jax.inference.predictor import Predictor
from icsl_jax.inference.reading import Read
from icsl_jax.metrics.scores import Scores, score

logger = logging.getLogger(__name__)


def evaluate(predictor: Predictor, gold: Sequence[Utterance]) -> tuple[Scores, list[Utterance]]:
    """The scores and the predictions. Each loss is a mean over the labels that the model knows."""
    return evaluate_read(predictor, predictor.read(gold))


def evaluate_read(predictor: Predictor, read: Iterable[Read]) -> tuple[Scores, list[Utterance]]:
    labels = predictor.spec.labels
    gold, predictions, intent_losses, slot_losses = [], [], [], []
    for utterance, log_probs in read:
        gold.append(utterance)
        predictions.append(predictor.decode(utterance, log_probs))
        if log_probs is None:
            continue
        if intent_ids := labels.intent_ids(utterance):
            # Under `multi` the scores are log-odds, and every intent adds to the loss.
            normaliser = np.logaddexp(0, log_probs.intents).sum() if labels.is_multi else 0
            intent_losses.append(float(normaliser - log_probs.intents[intent_ids].sum()))
        targets = word_targets(utterance, log_probs.words, labels)
        slot_losses += [
            -float(log_probs.tags[word, tag]) for word, tag in enumerate(targets) if tag != NO_LABEL
        ]
    losses = {"intent_loss": intent_losses, "slot_loss": slot_losses}
    scores = score(gold, predictions) | {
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
