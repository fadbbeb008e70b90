"""From a network's scores to confidences. calibrate.py fits the numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from icsl_jax.data.labels import Labels

_SUREST = 1e-6
"""float32 cannot tell a probability nearer to 1 than this from 1."""


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    slot_slope: float = 1.0
    slot_shift: float = 0.0
    threshold: float = 0.0
    """An utterance whose `in_scope_confidence` is under this is out of scope."""
    scope_slope: float = -1.0
    scope_shift: float = 0.0

    @property
    def boundary(self) -> float:
        """The distance at which a text is as likely in scope as out."""
        return -self.scope_shift / self.scope_slope

    def of_slot(self, log_probability: float) -> float:
        return _sigmoid(self.slot_slope * log_odds(log_probability) + self.slot_shift)

    def of_distance(self, distance: float) -> float:
        """The probability that a text this far from the training data is like it."""
        return _sigmoid(self.scope_slope * distance + self.scope_shift)


def _sigmoid(x: float) -> float:
    return 0.5 + 0.5 * math.tanh(x / 2)


def log_odds(log_probability: float) -> float:
    return log_probability - math.log(max(-math.expm1(log_probability), _SUREST))


class Choice(NamedTuple):
    chosen: list[int]
    """The likeliest first."""
    confidence: float
    """That `chosen` is exactly right."""
    top: float
    """The probability of its first intent, among all that the model knows."""
    probabilities: Float[np.ndarray, " intents"]


def choose(
    scores: Float[np.ndarray, " outputs"],
    temperature: float,
    most_intents: int,
    allowed: Sequence[int] | None = None,
) -> Choice:
    """The likeliest intent or, under `multi`, as many as the model counts in the text."""
    scaled = scores.astype(np.float64) / temperature
    intents, sizes = np.split(scaled, [len(scaled) - most_intents])
    if allowed is not None:
        intents, sizes = np.full_like(intents, -np.inf), sizes[: len(allowed)]
        intents[list(allowed)] = scaled[list(allowed)]
    if most_intents:
        return _choose_set(intents, sizes)
    probabilities, best = _softmax(intents), int(intents.argmax())
    top = (probabilities if allowed is None else _softmax(scaled))[best]
    return Choice([best], float(probabilities[best]), float(top), probabilities)


def in_scope_confidence(
    choice: Choice, distance: float | None, labels: Labels, calibration: Calibration
) -> float:
    """That the text is like train, and has an intent that is allowed and means no rejection."""
    if distance is None:
        # Not rounded: a threshold on the top probability may lie closer to 1 than 4 digits tell.
        is_rejected = len(choice.chosen) == 1 and choice.chosen[0] in labels.out_of_scope_ids
        return 0.0 if is_rejected else choice.top
    real = np.delete(choice.probabilities, labels.out_of_scope_ids)
    if labels.is_multi:
        fitting = float(real.max(initial=0))
    else:
        fitting = float(real.sum()) * choice.top / choice.confidence
    return rounded(calibration.of_distance(distance) * fitting)


def rounded(probability: float) -> float:
    # Digits past these vary with the device and with a text's neighbours in its batch.
    return round(float(probability), 4)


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
