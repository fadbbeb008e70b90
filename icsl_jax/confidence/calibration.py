"""From a network's scores to confidences. calibrate.py fits the numbers."""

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

    @property
    def boundary(self) -> float:
        """The novelty at which a text is as likely in scope as out."""
        return -self.scope_shift / self.scope_slope

    def of_slot(self, log_probability: float) -> float:
        return _sigmoid(self.slot_slope * log_odds(log_probability) + self.slot_shift)

    def of_novelty(self, novelty: float) -> float:
        """The probability that a text of this novelty is in scope."""
        return _sigmoid(self.scope_slope * novelty + self.scope_shift)


def _sigmoid(x: float) -> float:
    return 0.5 + 0.5 * math.tanh(x / 2)


def log_odds(log_probability: float) -> float:
    return log_probability - math.log(max(-math.expm1(log_probability), _SUREST))


def rounded(probability: float) -> float:
    # Digits past these vary with the device and with a text's neighbours in its batch.
    return round(float(probability), 4)
