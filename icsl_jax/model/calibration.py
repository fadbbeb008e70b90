"""The numbers that turn a model's scores into confidences. training/calibration.py fits them."""

import math
from dataclasses import dataclass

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

    def of_slot(self, log_probability: float) -> float:
        return _sigmoid(self.slot_slope * log_odds(log_probability) + self.slot_shift)

    def of_distance(self, distance: float) -> float:
        """The chance that a text this far from the training data is like it."""
        return _sigmoid(self.scope_slope * distance + self.scope_shift)


def _sigmoid(x: float) -> float:
    return 0.5 + 0.5 * math.tanh(x / 2)


def log_odds(log_probability: float) -> float:
    return log_probability - math.log(max(-math.expm1(log_probability), _SUREST))
