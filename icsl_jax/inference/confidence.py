"""From a network's scores to confidences. training/calibration.py fits the numbers on dev."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

_SUREST = 1e-6
"""float32 cannot tell a probability nearer to 1 than this from 1."""


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    slot_slope: float = 1.0
    slot_shift: float = 0.0
    threshold: float = 0.0
    """An utterance whose top intent is less likely than this is out of scope."""

    def of_slot(self, log_probability: float) -> float:
        return 0.5 + 0.5 * math.tanh(
            (self.slot_slope * log_odds(log_probability) + self.slot_shift) / 2
        )


class Choice(NamedTuple):
    chosen: list[int]
    """The likeliest first."""
    confidence: float
    """That `chosen` is exactly right."""
    top: float
    probabilities: Float[np.ndarray, " intents"]


def choose(scores: Float[np.ndarray, " intents"], temperature: float, is_multi: bool) -> Choice:
    """One intent, or under `multi` all that are likelier than not, and at least one."""
    scaled, best = scores.astype(np.float64) / temperature, int(scores.argmax())
    if not is_multi:
        weights = np.exp(scaled - scaled[best])
        probabilities = weights / weights.sum()
        return Choice([best], float(probabilities[best]), float(probabilities[best]), probabilities)
    probabilities = 0.5 + 0.5 * np.tanh(scaled / 2)
    chosen = np.argsort(-scores, kind="stable")[: max(1, int((scores > 0).sum()))].tolist()
    agreeing = 1 - probabilities
    agreeing[chosen] = probabilities[chosen]
    return Choice(chosen, float(agreeing.prod()), float(probabilities[best]), probabilities)


def log_odds(log_probability: float) -> float:
    return log_probability - math.log(max(-math.expm1(log_probability), _SUREST))
