"""Running a model on train and dev, for the arrays that confidence/ fits on."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.confidence.calibrate import (
    FEWEST_EXAMPLES,
    IntentAnswers,
    LeftOut,
    fit_intents,
    fit_one_class,
    fit_slots,
    train_radius,
)
from icsl_jax.confidence.calibration import Calibration
from icsl_jax.confidence.scope import Features, Scope
from icsl_jax.data.labels import Labels
from icsl_jax.data.record import Utterance, means_out_of_scope
from icsl_jax.data.splits import Splits, sample
from icsl_jax.inference.batching import ForwardResult, chunks
from icsl_jax.inference.decoding import spans
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.inference.predictor import Predictor
from icsl_jax.model.spec import ModelSpec

ENOUGH_EXAMPLES, FEWEST_SHOTS = 3_000, 10
"""For each intent's mean and for a covariance. More would only take longer."""


class Vectors(NamedTuple):
    features: Features
    pooled: Float[np.ndarray, "examples pooled"]
    """What the intent head reads."""


def calibrate(
    spec: ModelSpec,
    runner: JaxRunner,
    splits: Splits,
    share: float,
    left_out: LeftOut,
    with_scope: bool,
) -> tuple[ModelSpec, list[ForwardResult]]:
    """`spec` with its scope and calibration, and the results on dev. `share` is out of scope."""
    labels, fitted, radius = spec.labels, Calibration(left_out.temperature), 0.0
    train = representatives(splits.train, labels)
    # With one example to an intent, nothing tells how far a text in scope may lie.
    has_distances = left_out.distances or count_in_scope(splits.dev) >= FEWEST_EXAMPLES
    if with_scope and has_distances and count_in_scope(train):
        features, groups = in_scope(train, embed(train, spec, runner).features, labels)
        scope = Scope.fit(features, groups)
        spec, radius = replace(spec, scope=scope), train_radius(scope.distances(features))
        fitted = replace(fitted, threshold=0.5 if share else 0.0)
        if left_out.distances:
            fitted = fit_one_class(fitted, *left_out.distances, radius)

    raw = Predictor(spec, runner)
    results = list(raw.forward(splits.dev))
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
    if labels.intents and (dev := [each for each in dev if each[0].intent]):
        answers = IntentAnswers(
            [log_probs.intents for _, log_probs, _ in dev],
            np.array([log_probs.distance for _, log_probs, _ in dev]) if spec.scope else None,
            np.array([set(gold.intents) == set(guess.intents) for gold, _, guess in dev]),
            np.array([means_out_of_scope(gold.intent) for gold, _, _ in dev]),
        )
        fitted = fit_intents(fitted, answers, labels, share, radius)
    return replace(spec, calibration=fitted), results


def representatives(train: Sequence[Utterance], labels: Labels) -> list[Utterance]:
    """The examples that have a known intent, or as many of each intent's as are needed."""
    labelled = [utterance for utterance in train if labels.intent_ids(utterance)]
    intents = max(1, len({frozenset(utterance.intents) for utterance in labelled}))
    shots = len(train) if len(train) <= ENOUGH_EXAMPLES else ENOUGH_EXAMPLES // intents
    return sample(labelled, max(FEWEST_SHOTS, shots), 1.0, seed=0)


def count_in_scope(examples: Sequence[Utterance]) -> int:
    return sum(
        bool(u.intent and u.text.strip()) and not means_out_of_scope(u.intent) for u in examples
    )


def in_scope(
    examples: Sequence[Utterance], features: Features, labels: Labels
) -> tuple[Features, Int[np.ndarray, " examples"]]:
    """The features of those that are in scope, and a number for each one's set of intents."""
    numbers: dict[frozenset[int], int] = {}
    is_inside = np.array([not means_out_of_scope(example.intent) for example in examples])
    sets = (frozenset(labels.intent_ids(example)) for example in compress(examples, is_inside))
    return features[is_inside], np.array([numbers.setdefault(s, len(numbers)) for s in sets], int)


def embed(utterances: Sequence[Utterance], spec: ModelSpec, runner: JaxRunner) -> Vectors:
    """None of them may be blank."""
    found = [
        each[2:]
        for chunk in chunks(utterances, spec, runner)
        for each in chunk.by_utterance(runner(chunk.packed.batches(), pooled=True))
        if each
    ]
    return Vectors(*(np.array(each, np.float64) for each in zip(*found, strict=True)))
