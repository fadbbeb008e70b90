"""Running a model on train and dev, for the arrays that confidence/ fits on."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from icsl_jax.confidence.calibrate import (
    IntentAnswers,
    LeftOut,
    fit_intents,
    fit_left_out,
    fit_on_unrelated,
    fit_slots,
)
from icsl_jax.confidence.calibration import Calibration
from icsl_jax.confidence.limits import (
    MOST_UNRELATED_KEPT,
    UNRELATED_KEPT_IF_UNLIKE,
    Limits,
    train_radius,
    variety,
)
from icsl_jax.confidence.nonsense import fit_nonsense
from icsl_jax.confidence.scope import Scope
from icsl_jax.data import background
from icsl_jax.data.familiarity import MOST_UNFAMILIAR, unfamiliarity
from icsl_jax.data.record import Utterance, means_out_of_scope, plain
from icsl_jax.inference.batching import Forwarded, ForwardResult
from icsl_jax.inference.decoding import spans
from icsl_jax.inference.embedding import (
    RARE_EMOJI,
    embed,
    features_of,
    harmless_shifts,
    in_scope,
    only_in_scope,
    representatives,
    translated_features,
)
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.inference.predictor import Predictor
from icsl_jax.model.spec import ModelSpec

_MANY_EXAMPLES = 200
"""Fewer may lie so close together that rounding would count as spread."""


def calibrate(
    spec: ModelSpec,
    runner: JaxRunner,
    rough: JaxRunner,
    train: Sequence[Utterance],
    forwarded_dev: Forwarded,
    share: float,
    left_out: LeftOut,
    by_angle: bool = False,
) -> tuple[ModelSpec, list[ForwardResult]]:
    """`spec` with its scope and calibration, and the results on dev. `share` is out of scope.

    `rough` may round more than `runner`, and reads the texts that count only in bulk.
    """
    labels, fitted, limits = spec.labels, Calibration(left_out.temperature), Limits()
    train = representatives(train, labels, spec.network.architecture.is_wide)
    if only_in_scope(train):
        on_train = rough if len(train) >= _MANY_EXAMPLES else runner
        scope, limits = _fit_scope(train, spec, on_train, rough, by_angle)
        spec, fitted = replace(spec, scope=scope), replace(fitted, threshold=0.5 if share else 0.0)
        assert limits.unrelated is not None
        kept = UNRELATED_KEPT_IF_UNLIKE if labels.weighs_intents else MOST_UNRELATED_KEPT
        fitted = fit_on_unrelated(fitted, limits.unrelated, limits.radius, kept)
        limits = limits if _reads_alike(train, spec) else Limits(limits.radius)
        if left_out.distances:
            fitted = fit_left_out(fitted, *left_out.distances, limits)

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
        fitted = fit_intents(fitted, answers, labels, share, limits)
    return replace(spec, calibration=fitted), results


def _fit_scope(
    train: Sequence[Utterance], spec: ModelSpec, runner: JaxRunner, rough: JaxRunner, by_angle: bool
) -> tuple[Scope, Limits]:
    features, groups = in_scope(train, embed(train, spec, runner).features, spec.labels)
    translated = translated_features(spec, runner)
    shifts = [] if by_angle else harmless_shifts(only_in_scope(train), translated, spec, runner)
    # Train may give a meaning to some, such as a menu's `b`.
    meant = {plain(utterance.text).strip(" .!?") for utterance in only_in_scope(train)}
    meaningless = [text for text in background.nonsense() if text not in meant]
    replies = background.short_replies()
    adorned = [f"{reply} {RARE_EMOJI}" for reply in replies[::3]]
    texts = background.unrelated(), [*replies, *adorned], meaningless
    together = features_of(chain(*texts), spec, rough)
    unrelated, short, nonsense = np.split(together, np.cumsum([len(each) for each in texts[:-1]]))
    # Only now, since BLAS's threads go on spinning for a while, which would slow the encoder.
    scope = Scope.by_angle(features, groups) if by_angle else Scope.fit(features, groups, shifts)
    radius, distances = train_radius(scope.distances(features)), scope.distances(unrelated)
    if by_angle:  # Dev cannot lower this, since it may lack those intents too.
        radius = max(radius, float(np.quantile(distances, UNRELATED_KEPT_IF_UNLIKE)))
    meaningful = np.vstack([unrelated, short, *translated])
    scope = fit_nonsense(scope, nonsense, features, meaningful, far=max(distances.max(), radius))
    expects_more = bool(translated) or spec.labels.weighs_intents
    return scope, Limits(radius, distances, variety(scope, features, groups), expects_more)


def _reads_alike(train: Sequence[Utterance], spec: ModelSpec) -> bool:
    """Whether the unrelated requests are far for what they say, and not for being in English."""
    both = train, [Utterance(text) for text in background.unrelated()]
    return spec.network.architecture.is_multilingual or all(
        unfamiliarity(spec.aligner, each) <= MOST_UNFAMILIAR for each in both
    )
