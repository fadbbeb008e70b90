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
    """An utterance whose top intent is less likely than this is out of scope."""

    def of_slot(self, log_probability: float) -> float:
        return 0.5 + 0.5 * math.tanh(
            (self.slot_slope * log_odds(log_probability) + self.slot_shift) / 2
        )


def log_odds(log_probability: float) -> float:
    return log_probability - math.log(max(-math.expm1(log_probability), _SUREST))
