"""An export beside its source model, on the same utterances."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from icsl_jax.data.record import Utterance
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.scores import Scores, score

_TIMED = 100


@dataclass(frozen=True)
class Agreement:
    utterances: int
    same: int
    """How many get the same intent and slots."""
    largest_gap: float
    """Between any two probabilities."""
    relative_error: float
    """Of the worse head: the error in its logits over their spread, both as root mean squares."""
    scores: tuple[Scores, Scores]
    milliseconds: tuple[float, float]
    """The median time of one utterance, from text to record."""


def compare(source: Predictor, export: Predictor, gold: Sequence[Utterance]) -> Agreement:
    ours, theirs, same, gap = [], [], 0, 0.0
    squares = np.zeros((2, 2))
    for (utterance, a), (_, b) in zip(source.read(gold), export.read(gold), strict=True):
        ours.append(source.decode(utterance, a))
        theirs.append(export.decode(utterance, b))
        same += answer(ours[-1]) == answer(theirs[-1])
        if a and b:
            intents = [
                np.tanh(r.intents / 2) / 2 if source.spec.labels.is_multi else np.exp(r.intents)
                for r in (a, b)
            ]
            gaps = (
                np.abs(intents[0] - intents[1]).max(),
                np.abs(np.exp(a.tags) - np.exp(b.tags)).max(),
            )
            gap = float(np.max([gap, *gaps]))
            squares += [_squares(a.intents, b.intents), _squares(a.tags, b.tags)]
    texts = [utterance.text for utterance in gold[:: 1 + len(gold) // _TIMED]]
    return Agreement(
        len(gold),
        same,
        gap,
        float(np.sqrt(squares[:, 0] / np.maximum(squares[:, 1], 1e-6)).max()),
        (score(gold, ours), score(gold, theirs)),
        (_latency(source, texts), _latency(export, texts)),
    )


def _squares(source: np.ndarray, export: np.ndarray) -> tuple[float, float]:
    """The error and the spread. Variance ignores a shift of all classes, as a softmax does."""
    return float((export - source).var(-1).sum()), float(source.var(-1).sum())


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
