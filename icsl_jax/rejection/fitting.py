"""Fitting a model's distance, and a first curve over it, on train and the built-in texts."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, cycle
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from icsl_jax.confidence.calibration import Calibration
from icsl_jax.data import background
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.familiarity import MOST_UNFAMILIAR, unfamiliarity
from icsl_jax.data.labels import Labels
from icsl_jax.data.near_copies import near_copy_groups
from icsl_jax.data.record import Utterance, means_out_of_scope, plain
from icsl_jax.data.splits import Splits, sample
from icsl_jax.rejection import threshold
from icsl_jax.rejection.limits import (
    MOST_UNRELATED_KEPT,
    UNRELATED_KEPT_IF_UNLIKE,
    Limits,
    train_radius,
    variety,
)
from icsl_jax.rejection.nonsense import fit_nonsense
from icsl_jax.rejection.scope import CustomScope, MeanStates, Scope, Shifts

ENOUGH_EXAMPLES, FEWEST_SHOTS = 3_000, 10
"""For each intent's mean and for a covariance. More would only take longer."""
_ENOUGH_IF_SLOW, _PLENTY_OF_SHOTS = 1_000, 45
"""A slow encoder reads fewer, but only of intents that have plenty."""
_MANY_EXAMPLES = 200
"""Fewer may lie so close together that rounding would count as spread."""
RARE_EMOJI = "🦩"
_ENDINGS, _RETYPED = ("!", "?", ".", "...", f" {RARE_EMOJI}"), 60


class Reader(NamedTuple):
    """A model, as far as rejection needs it."""

    features: Callable[[Sequence[Utterance]], MeanStates]
    labels: Labels
    aligner: Aligner
    is_multilingual: bool
    is_slow: bool

    def of_texts(self, texts: Iterable[str]) -> MeanStates:
        return self.features(list(map(Utterance, texts)))


class Evidence(NamedTuple):
    """What is known of the texts in scope before training."""

    examples: Sequence[Utterance]
    by_angle: bool
    left_out: tuple[float, float] | None
    """The median and deviation of their distances, where dev is too small to tell."""


def is_by_angle(splits: Splits, is_multi: bool) -> bool:
    """Whether an intent with no example may come alone, in requests unlike any of train."""
    return bool(splits.lacking_intents()) and not (is_multi and splits.train)


def before_training(
    untrained: Reader, splits: Splits, further: Iterable[Utterance], is_custom: bool
) -> Evidence:
    """A trained model knows train too well. `further` texts stand for intents that train lacks."""
    labels = untrained.labels
    if is_by_angle(splits, labels.is_multi):
        lacking = set(splits.lacking_intents())
        theirs = dict.fromkeys(u for u in further if u.intent in lacking)
        return Evidence([*splits.train, *theirs], True, None)
    left_out, has_dev = None, len(only_in_scope(splits.dev)) >= threshold.FEWEST_EXAMPLES
    is_needed = not (has_dev or is_custom or labels.weighs_intents)
    if is_needed and (inside := only_in_scope(representatives(splits.train, labels))):
        shifts = _harmless_shifts(inside, _translated_features(untrained), untrained)
        known = untrained.features(inside), _groups(inside, labels)
        left_out = threshold.left_out_distances(*known, near_copy_groups(inside), shifts)
    return Evidence(splits.train, False, left_out)


def fit_on_train(
    prior: Calibration,
    evidence: Evidence,
    exact: Reader,
    rough: Reader,
    share: float,
    custom: CustomScope | None,
) -> tuple[Scope | CustomScope | None, Calibration, Limits]:
    """`rough` may round more than `exact`, and reads the texts that count only in bulk."""
    examples = representatives(evidence.examples, exact.labels, exact.is_slow)
    if not (inside := only_in_scope(examples)):
        return None, prior, Limits()
    reader = rough if len(examples) >= _MANY_EXAMPLES else exact
    scope, limits = (
        _fit_custom(custom, inside, reader)
        if custom
        else _fit_scope(inside, reader, rough, evidence.by_angle)
    )
    unrelated = limits.unrelated
    assert unrelated is not None
    if evidence.by_angle:  # Dev cannot lower this, since it may lack those intents too.
        least = float(np.quantile(unrelated, UNRELATED_KEPT_IF_UNLIKE))
        limits = limits._replace(radius=max(limits.radius, least))
    kept = UNRELATED_KEPT_IF_UNLIKE if exact.labels.weighs_intents else MOST_UNRELATED_KEPT
    fitted = replace(prior, threshold=0.5 if share else 0.0)
    fitted = threshold.fit_on_unrelated(fitted, unrelated, limits.radius, kept)
    limits = limits if _reads_alike(examples, exact) else Limits(limits.radius)
    if evidence.left_out:
        fitted = threshold.fit_left_out(fitted, *evidence.left_out, limits)
    return scope, fitted, limits


def _fit_scope(
    train: Sequence[Utterance], reader: Reader, rough: Reader, by_angle: bool
) -> tuple[Scope, Limits]:
    features, groups = reader.features(train), _groups(train, reader.labels)
    translated = _translated_features(reader)
    shifts = [] if by_angle else _harmless_shifts(train, translated, reader)
    # Train may give a meaning to some, such as a menu's `b`.
    meant = {plain(utterance.text).strip(" .!?") for utterance in train}
    meaningless = [text for text in background.nonsense() if text not in meant]
    replies = background.short_replies()
    adorned = [f"{reply} {RARE_EMOJI}" for reply in replies[::3]]
    texts = background.unrelated(), [*replies, *adorned], meaningless
    together = rough.of_texts(chain(*texts))
    unrelated, short, nonsense = np.split(together, np.cumsum([len(each) for each in texts[:-1]]))
    # Only now, since BLAS's threads go on spinning for a while, which would slow the encoder.
    scope = Scope.by_angle(features, groups) if by_angle else Scope.fit(features, groups, shifts)
    radius, distances = train_radius(scope.distances(features)), scope.distances(unrelated)
    meaningful = np.vstack([unrelated, short, *translated])
    scope = fit_nonsense(scope, nonsense, features, meaningful, far=max(distances.max(), radius))
    expects_more = bool(translated) or reader.labels.weighs_intents
    return scope, Limits(radius, distances, variety(scope, features, groups), expects_more)


def _fit_custom(
    scope: CustomScope, train: Sequence[Utterance], reader: Reader
) -> tuple[CustomScope, Limits]:
    texts = [*train, *map(Utterance, background.unrelated())]
    distances = scope.distances(reader.features(texts))
    unit = np.array([2 * distances.std() or 1], np.float32)
    inside, unrelated = np.split(distances / unit, [len(train)])
    # The floor's margins are made for our own distance, and this one has none.
    limits = Limits(train_radius(inside), unrelated, expects_more_than_dev=True)
    return replace(scope, unit=unit), limits


def _reads_alike(train: Sequence[Utterance], reader: Reader) -> bool:
    """Whether the unrelated requests are far for what they say, and not for being in English."""
    both = train, [Utterance(text) for text in background.unrelated()]
    return reader.is_multilingual or all(
        unfamiliarity(reader.aligner, each) <= MOST_UNFAMILIAR for each in both
    )


def _translated_features(reader: Reader) -> list[MeanStates]:
    """For a multilingual encoder: those of each built-in request, in each of its languages."""
    if not reader.is_multilingual:
        return []
    rows = background.translations()
    return np.split(reader.of_texts(text for row in rows for text in row), len(rows))


def _harmless_shifts(
    examples: Sequence[Utterance], translated: Sequence[MeanStates], reader: Reader
) -> list[Shifts]:
    """How features move when a request stays the same: retyped, or in another language."""
    # The shortest move most, and cost least.
    texts = sorted({u.text for u in examples}, key=lambda text: (len(text), text))
    texts = texts[: len(texts) // 2 + 1 : 1 + len(texts) // (2 * _RETYPED)]
    # Train's emoji read as words, which would make a text that they only adorn another request.
    emoji = [f" {symbol}" for symbol in reader.aligner.symbol_names or ()]
    retyped = [text + end for ends in (_ENDINGS, emoji) for text, end in zip(texts, cycle(ends))]
    before, after = np.split(reader.of_texts([*texts, *retyped]), [len(texts)])
    shifts = [(after - np.resize(before, after.shape))[:, :-1]]
    if translated:
        shifts.append(np.vstack([(row[1:] - row[0])[:, :-1] for row in translated]))
    return shifts


def representatives(
    train: Sequence[Utterance], labels: Labels, is_slow: bool = False
) -> list[Utterance]:
    """The examples that have a known intent, or as many of each intent's as are needed."""
    labelled = [utterance for utterance in train if labels.intent_ids(utterance)]
    intents = max(1, len({frozenset(utterance.intents) for utterance in labelled}))
    shots = len(train) if len(train) <= ENOUGH_EXAMPLES else ENOUGH_EXAMPLES // intents
    if is_slow and len(train) > _ENOUGH_IF_SLOW:
        shots = min(shots, max(_PLENTY_OF_SHOTS, _ENOUGH_IF_SLOW // intents))
    return sample(labelled, max(FEWEST_SHOTS, shots), 1.0, seed=0)


def only_in_scope(examples: Sequence[Utterance]) -> list[Utterance]:
    known = (u for u in examples if u.intent is not None and u.text.strip())
    return [u for u in known if not means_out_of_scope(u.intent)]


def _groups(examples: Sequence[Utterance], labels: Labels) -> Int[np.ndarray, " examples"]:
    """A number for each one's set of intents.

    Where sets are weighed, hardly two examples may share one, so each goes by its rarest intent.
    """
    sets = [frozenset(labels.intent_ids(example)) for example in examples]
    if labels.weighs_intents:
        counts = Counter(index for each in sets for index in each if index < len(labels.intents))
        rarest_first = (sorted(each & counts.keys(), key=lambda i: (counts[i], i)) for each in sets)
        sets = [frozenset(each[:1]) for each in rarest_first]
    numbers: dict[frozenset[int], int] = {}
    return np.array([numbers.setdefault(s, len(numbers)) for s in sets], int)
