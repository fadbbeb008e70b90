"""Fitting a model's `Scope` on train and the built-in texts. The rule's weights are not fitted."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import chain
from random import Random
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from icsl_jax.confidence.calibration import Calibration
from icsl_jax.data import background, perturbation
from icsl_jax.data.labels import Labels
from icsl_jax.data.near_copies import near_copy_groups
from icsl_jax.data.record import Utterance, means_out_of_scope, plain
from icsl_jax.data.splits import sample
from icsl_jax.rejection.scope import SIGNALS, CustomScope, Encoded, Scope, norms
from icsl_jax.rejection.threshold import accepting

WEIGHTS = files(__package__).joinpath("weights.json")
"""`python -m experiments.rejection` fits them."""
ENOUGH_EXAMPLES, FEWEST_SHOTS = 3_000, 10
"""For each intent's mean and for a covariance. More would only take longer."""
_ENOUGH_IF_SLOW, _PLENTY_OF_SHOTS = 1_000, 45
"""A slow encoder reads fewer, but only of intents that have plenty."""
COPIES = 150
"""How many examples get each kind of change."""
_RIDGE = 0.003
UNRELATED_ACCEPTED = 0.1
"""By a method's own score, for which no weights have been fitted."""
Vectors = Float[np.ndarray, "n hidden"]
Pair = tuple[str | Utterance, str | Utterance]


class Reader(NamedTuple):
    """A trained model, as far as rejection needs it."""

    encode: Callable[[Sequence[Utterance]], Encoded]
    labels: Labels
    emoji: Sequence[str]
    """Those that it reads as words, since train has them."""
    is_multilingual: bool
    is_slow: bool

    def states(self, texts: Iterable[str | Utterance]) -> Vectors:
        return self.encode([Utterance(t) if isinstance(t, str) else t for t in texts]).states


def fit_on_train(
    prior: Calibration,
    reader: Reader,
    train: Sequence[Utterance],
    further: Sequence[Utterance],
    custom: CustomScope | None,
) -> tuple[Scope | CustomScope | None, Calibration]:
    """`further` texts, such as the intents' names, stand beside train's but count as no example."""
    lines = representatives([*train, *further], reader.labels, reader.is_slow)
    if not (inside := [u for u in lines if not means_out_of_scope(u.intent)]):
        return None, prior
    fitted = replace(prior, threshold=0.5, scope_slope=-1.0, scope_shift=0.0)
    unrelated = reader.encode(list(map(Utterance, background.unrelated())))
    scope: Scope | CustomScope
    if custom:
        found = custom.novelty(unrelated)
        scale = found.std() / 2 or 1
        scope = replace(custom, unit=(custom.unit * scale).astype(np.float32))
        boundary = np.quantile(found / scale, UNRELATED_ACCEPTED)
        fitted = replace(fitted, scope_shift=float(boundary))
    else:
        scope = _fit_scope(reader, inside, set(further), unrelated)
    return scope, accepting(fitted, scope.novelty(reader.encode(inside)))


def _fit_scope(
    reader: Reader, inside: Sequence[Utterance], further: set[Utterance], unrelated: Encoded
) -> Scope:
    # Train may give a meaning to some, such as a menu's `b`.
    meant = {plain(u.text).strip(" .!?") for u in inside}
    junk = [text for text in background.nonsense() if text not in meant]
    short = [*background.short_replies(), *background.names()]
    changes = _harmless_changes(inside, reader.emoji)
    copies = [new for pairs in changes for _, new in pairs]
    if reader.is_multilingual:
        changes.append([(row[0], text) for row in background.translations() for text in row[1:]])
    # All in one call, since a call for a few would compile a shape of its own.
    reader.states(chain(inside, junk, short, *chain(*changes)))
    labels, states, nonsense = reader.labels, reader.states(inside), reader.states(junk)
    meaningful = np.vstack([states, reader.states([*copies, *short]), unrelated.states])
    sides = (map(reader.states, zip(*pairs, strict=True)) for pairs in changes)
    shifts = [after - before for before, after in sides]

    # Only now, since BLAS's threads go on spinning for a while, which would slow the encoder.
    members = _members(inside, labels)
    means = members.T @ states / members.sum(0)[:, None]
    residuals = states - members @ means / members.sum(1, keepdims=True)
    covariance = sum(each.T @ each / len(each) for each in (residuals, *shifts))
    # A few hundred examples cannot settle a covariance, so the unrelated texts' variance is added.
    origin, sphere = unrelated.states.mean(0), unrelated.states.var(0).mean() + 1e-9
    whitening = np.linalg.cholesky(np.linalg.inv(covariance + sphere * np.eye(len(origin))))
    centres, *kinds = ((each - origin) @ whitening for each in (means, nonsense, meaningful))

    groups, is_example = near_copy_groups(inside), np.array([u not in further for u in inside])
    counts = [len(set(groups[each & is_example])) for each in members.T]
    weights = json.loads(WEIGHTS.read_text("utf-8"))
    raw = Scope(
        origin.astype(np.float32),
        np.ascontiguousarray(whitening.T, np.float32),
        centres.astype(np.float32),
        # An intent with many examples is broad, and no better known than the others.
        np.minimum(counts, np.median(counts)),
        _classifier(*kinds).astype(np.float32),
        np.delete(np.arange(len(labels.intents)), labels.out_of_scope_ids),
        np.zeros(len(SIGNALS)),
        np.ones(len(SIGNALS)),
        np.array([weights[name] for name in SIGNALS]),
    )
    far = dict(zip(SIGNALS, raw.signals(unrelated).T, strict=True))
    usual = {name: far[name].mean() for name in ("head", "similarity", "distance")}
    units = {"head": far["head"].std() + 1e-3}  # A head's scores have any scale.
    return replace(
        raw,
        usual=np.array([usual.get(name, 0) for name in SIGNALS]),
        units=np.array([units.get(name, 1) for name in SIGNALS]),
    )


def _members(lines: Sequence[Utterance], labels: Labels) -> Bool[np.ndarray, "lines centres"]:
    """Each intent that has a line has a centre, and so have the lines with no intent."""
    count = len(labels.intents)
    members = np.zeros((len(lines), count + 1), bool)
    for row, line in zip(members, lines, strict=True):
        row[[index for index in labels.intent_ids(line) if index < count] or count] = True
    return members[:, members.any(0)]


def _harmless_changes(lines: Sequence[Utterance], emoji: Sequence[str]) -> list[list[Pair]]:
    """For each kind of change, some lines before and after it."""

    def adorned(line: Utterance, rng: Random) -> Utterance:
        return perturbation.ending_in(line, f" {rng.choice(emoji)}")

    # Short lines move most, and cost least.
    rng, shares, found = Random(0), [1 / len(line.text) for line in lines], list[list[Pair]]()
    for change in (*perturbation.KINDS, *([adorned] if emoji else [])):
        drawn = ((line, change(line, rng)) for line in rng.choices(lines, shares, k=COPIES))
        found.append([(old, new) for old, new in drawn if new.text != old.text])
    return list(filter(None, found))


def _classifier(positives: Vectors, negatives: Vectors) -> Float[np.ndarray, " hidden+1"]:
    """Ridge regression from a direction to 1 or -1, in which both kinds weigh the same."""
    points = np.vstack([positives, negatives])
    inputs = np.column_stack([points / norms(points)[:, None], np.ones(len(points))])
    signs = np.repeat([1 / len(positives), -1 / len(negatives)], [len(positives), len(negatives)])
    penalty = _RIDGE * np.eye(inputs.shape[1])
    return np.linalg.solve(inputs.T * np.abs(signs) @ inputs + penalty, inputs.T @ signs)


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
