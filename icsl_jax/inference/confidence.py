"""From a network's scores to confidences. training/calibration.py fits the numbers on dev."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float


class Choice(NamedTuple):
    chosen: list[int]
    """The likeliest first."""
    confidence: float
    """That `chosen` is exactly right."""
    top: float
    probabilities: Float[np.ndarray, " intents"]


def choose(scores: Float[np.ndarray, " outputs"], temperature: float, most_intents: int) -> Choice:
    """The likeliest intent or, under `multi`, as many as the model counts in the text."""
    scaled = scores.astype(np.float64) / temperature
    if most_intents:
        return _choose_set(scaled[:-most_intents], scaled[-most_intents:])
    probabilities, best = _softmax(scaled), int(scores.argmax())
    return Choice([best], float(probabilities[best]), float(probabilities[best]), probabilities)


def _choose_set(intents: Float[np.ndarray, " n"], sizes: Float[np.ndarray, " most"]) -> Choice:
    """Both are log-odds. A threshold on each intent would pick both or neither of two rivals."""
    size = int(sizes.argmax()) + 1
    chosen = np.argsort(-intents, kind="stable")[:size].tolist()
    # The log of the summed odds of all sets of each size, grown one intent at a time.
    totals = np.array([0, *[-np.inf] * size])
    for score in intents:
        totals[1:] = np.logaddexp(totals[1:], totals[:-1] + score)
    confidence = _softmax(sizes)[size - 1] * np.exp(intents[chosen].sum() - totals[size])
    probabilities = 0.5 + 0.5 * np.tanh(intents / 2)
    return Choice(chosen, min(1, float(confidence)), float(probabilities[chosen[0]]), probabilities)


def _softmax(scores: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
    weights: np.ndarray = np.exp(scores - scores.max())
    return weights / float(weights.sum())
