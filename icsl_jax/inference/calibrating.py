"""Fitting a model's confidences to its results on labelled data."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from icsl_jax.confidence.calibrate import fit_slots, fit_temperature
from icsl_jax.confidence.calibration import Calibration
from icsl_jax.data.record import Utterance, means_out_of_scope, split_intents
from icsl_jax.inference.batching import ForwardResult
from icsl_jax.inference.decoding import LogProbs, spans
from icsl_jax.model.spec import ModelSpec
from icsl_jax.rejection.threshold import Answers, fit_rejection

Labelled = Sequence[tuple[Utterance, LogProbs]]


def fit_confidences(
    spec: ModelSpec, results: Sequence[ForwardResult], share: float | None = None
) -> Calibration:
    """`share` of real requests is out of scope, if that is not as in `results`."""
    labels, answered = spec.labels, [(gold, each) for gold, each in results if each]
    fitted = _fit_slots(spec, [each for each in answered if each[0].slots is not None])
    known = [each for each in answered if each[0].intent is not None]
    if not (labels.intents and known):
        return fitted
    scores = [log_probs.intents for _, log_probs in known]
    is_outside = np.array([means_out_of_scope(gold.intent) for gold, _ in known])
    guesses = (labels.kind.choose(each, fitted.temperature).chosen for each in scores)
    names = ({name for i in each for name in split_intents(labels.intents[i])} for each in guesses)
    is_right = np.array([{*g.intents} == own for (g, _), own in zip(known, names, strict=True)])
    inside = list(compress(scores, ~is_outside))
    temperature = fit_temperature(inside, is_right[~is_outside], labels, fitted.temperature)
    fitted = replace(fitted, temperature=temperature)
    if not spec.scope:
        return fitted
    choices = (labels.kind.choose(each, temperature) for each in scores)
    answers = Answers(
        np.array([log_probs.novelty for _, log_probs in known]),
        np.array([labels.kind.probability_in_scope(c, labels.out_of_scope_ids) for c in choices]),
        is_right & ~is_outside,
        is_outside,
    )
    return fit_rejection(fitted, answers, share)


def _fit_slots(spec: ModelSpec, results: Labelled) -> Calibration:
    log_probabilities, is_right = [], []
    for gold, log_probs in results:
        true = {(slot.start, slot.end, slot.kind) for slot in gold.slots or ()}
        splitting, punctuation = spec.aligner.splitting, spec.punctuation_slots
        for *span, value in spans(gold, log_probs, spec.labels, splitting, punctuation):
            log_probabilities.append(value)
            is_right.append(tuple(span) in true)
    return fit_slots(spec.calibration, log_probabilities, np.array(is_right, bool))
