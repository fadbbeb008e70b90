"""Running a model on train and dev, for the arrays that its confidences are fitted on."""

from dataclasses import replace
from itertools import compress

import numpy as np

from icsl_jax.confidence.calibrate import fit_slots, fit_temperature
from icsl_jax.data.record import means_out_of_scope
from icsl_jax.inference.batching import Forwarded, ForwardResult
from icsl_jax.inference.decoding import spans
from icsl_jax.inference.embedding import Embedder
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.inference.predictor import Predictor
from icsl_jax.model.spec import ModelSpec
from icsl_jax.rejection.fitting import Evidence, fit_on_train
from icsl_jax.rejection.scope import CustomScope
from icsl_jax.rejection.threshold import IntentAnswers, fit_on_dev


def calibrate(
    spec: ModelSpec,
    runner: JaxRunner,
    rough: JaxRunner,
    evidence: Evidence,
    forwarded_dev: Forwarded,
    share: float,
) -> tuple[ModelSpec, list[ForwardResult]]:
    """`spec` with its scope and calibration, and the results on dev. `share` is out of scope."""
    labels, fitted = spec.labels, spec.calibration
    exact, bulk = Embedder(spec, lambda: runner).reader, Embedder(spec, lambda: rough).reader
    custom = spec.scope if isinstance(spec.scope, CustomScope) else None
    scope, fitted, limits = fit_on_train(fitted, evidence, exact, bulk, share, custom)
    spec = replace(spec, scope=scope)

    raw = Predictor(spec, runner)
    results = list(raw.results(forwarded_dev))
    dev = [(gold, each, raw.decode(gold, each)) for gold, each in results if each is not None]
    log_probabilities, is_right = [], []
    for gold, log_probs, _ in dev:
        if gold.slots is not None:
            true = {(slot.start, slot.end, slot.kind) for slot in gold.slots}
            for *span, value in spans(
                gold, log_probs, labels, spec.aligner.splitting, spec.punctuation_slots
            ):
                log_probabilities.append(value)
                is_right.append(tuple(span) in true)
    fitted = fit_slots(fitted, log_probabilities, np.array(is_right, bool))
    if labels.intents and (dev := [each for each in dev if each[0].intent is not None]):
        answers = IntentAnswers(
            [log_probs.intents for _, log_probs, _ in dev],
            np.array([log_probs.distance for _, log_probs, _ in dev]) if spec.scope else None,
            np.array([set(gold.intents) == set(guess.intents) for gold, _, guess in dev]),
            np.array([means_out_of_scope(gold.intent) for gold, _, _ in dev]),
        )
        is_inside = ~answers.is_outside
        inside = list(compress(answers.scores, is_inside))
        temperature = fit_temperature(
            inside, answers.is_right[is_inside], labels, fitted.temperature
        )
        fitted = replace(fitted, temperature=temperature)
        fitted = fit_on_dev(fitted, answers, labels, share, limits)
    return replace(spec, calibration=fitted), results
