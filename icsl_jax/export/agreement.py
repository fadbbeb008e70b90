"""An export beside its source model, on the same utterances."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.scores import Scores, score
from icsl_jax.schema import Utterance

_TIMED = 100


@dataclass(frozen=True)
class Agreement:
    utterances: int
    same: int
    """How many get the same intent and slots."""
    largest_gap: float
    """Between any two probabilities."""
    scores: tuple[Scores, Scores]
    milliseconds: tuple[float, float]
    """The median time of one utterance, from text to record."""


def compare(source: Predictor, export: Predictor, gold: Sequence[Utterance]) -> Agreement:
    ours, theirs, same, gap = [], [], 0, 0.0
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
    texts = [utterance.text for utterance in gold[:: 1 + len(gold) // _TIMED]]
    return Agreement(
        len(gold),
        same,
        gap,
        (score(gold, ours), score(gold, theirs)),
        (_latency(source, texts), _latency(export, texts)),
    )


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
