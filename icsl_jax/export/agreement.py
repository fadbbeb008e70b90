"""An export beside its source model, on the same utterances."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
from scipy.special import bdtr

from icsl_jax.data.record import Utterance
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.scores import HEADLINE, Scores, compute_scores, tallies, totals

_TIMED = 100
_SURE = 0.9
_LARGEST_LOSS = 0.01
_BY_CHANCE = 0.05


@dataclass(frozen=True)
class Agreement:
    utterances: int
    same: int
    """How many get the same intent and slots."""
    largest_gap: float
    """Between any two probabilities."""
    relative_error: float
    """Of the worse head: the error in its logits over their spread, both as root mean squares."""
    overturned: float
    """Of the worse head: the part of the model's sure answers that the export puts under a half."""
    scores: tuple[Scores, Scores]
    lowered: list[str]
    """The headline scores that the export loses over a point of, and not by chance."""
    milliseconds: tuple[float, float]
    """The median time of one utterance, from text to record."""


def compare(source: Predictor, export: Predictor, gold: Sequence[Utterance]) -> Agreement:
    ours, theirs, same, gap = [], [], 0, 0.0
    sums = np.zeros((2, 4))
    to_probabilities: list[Any] = [source.spec.labels.kind.probabilities, np.exp]
    for (utterance, a), (_, b) in zip(source.forward(gold), export.forward(gold), strict=True):
        ours.append(source.decode(utterance, a))
        theirs.append(export.decode(utterance, b))
        same += answer(ours[-1]) == answer(theirs[-1])
        if not (a and b):
            continue
        if a.novelty is not None and b.novelty is not None:
            in_scope = source.spec.calibration.of_novelty
            gap = float(np.max([gap, abs(in_scope(a.novelty) - in_scope(b.novelty))]))
        for head, (x, y) in enumerate([(a.intents, b.intents), (a.tags, b.tags)]):
            p, q = to_probabilities[head](x), to_probabilities[head](y)
            gap, is_sure = float(np.max([gap, np.abs(p - q).max()])), p > _SURE
            # Variance ignores a shift of all classes alike, as a softmax does.
            error, spread = (y - x).var(-1).sum(), x.var(-1).sum()
            sums[head] += error, spread, (is_sure & (q < 0.5)).sum(), is_sure.sum()
    errors, spreads, overturned, sure = sums.T
    texts = [utterance.text for utterance in gold[:: 1 + len(gold) // _TIMED]]
    return Agreement(
        len(gold),
        same,
        gap,
        float(np.sqrt(errors / np.maximum(spreads, 1e-6)).max()),
        float((overturned / np.maximum(sure, 1)).max()),
        (compute_scores(gold, ours), compute_scores(gold, theirs)),
        lowered_scores(gold, ours, theirs),
        (_latency(source, texts), _latency(export, texts)),
    )


def lowered_scores(
    gold: Sequence[Utterance], ours: Sequence[Utterance], theirs: Sequence[Utterance]
) -> list[str]:
    """By a sign test, since one near tie that flips is several points of a small dev set."""
    before, after = tallies(gold, ours), tallies(gold, theirs)
    was, now = totals(before), totals(after)
    lowered = []
    for name in HEADLINE:
        # A score's numerator counts what is right, and a slot F1's denominator also what is false.
        gain = (after[name] - before[name]) @ [1, -0.5]
        gains, changes = np.count_nonzero(gain > 0), np.count_nonzero(gain)
        loss = (was[name] or 0) - (now[name] or 0)
        if loss > _LARGEST_LOSS and bdtr(gains, changes, 0.5) < _BY_CHANCE:
            lowered.append(name)
    return lowered


def answer(prediction: Utterance) -> object:
    spans = [(slot.start, slot.end, slot.kind) for slot in prediction.slots or ()]
    return set(prediction.intents), spans


def _latency(predictor: Predictor, texts: Sequence[str]) -> float:
    predictor.predict(texts[0])
    seconds = []
    for text in texts:
        began = time.perf_counter()
        predictor.predict(text)
        seconds.append(time.perf_counter() - began)
    return 1000 * median(seconds)
