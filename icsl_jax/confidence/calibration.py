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
INTENT_BONUS, SIZE_WEIGHT = 1.0, 0.5
"""In a weighed set. A new text's intents score lower than train's, and also tell of its size."""
LogOdds = Float[np.ndarray, " n"]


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
    """The probability of its first intent, among all that the model knows.

    A set that is weighed may be empty, and has the probability of all the allowed sets instead.
    """
    probabilities: Float[np.ndarray, " intents"]


def choose(
    scores: Float[np.ndarray, " outputs"],
    temperature: float,
    labels: Labels,
    allowed: Sequence[int] | None = None,
) -> Choice:
    """The likeliest intent or, under `multi`, the likeliest set."""
    scaled = scores.astype(np.float64) / temperature
    every, sizes = np.split(scaled, [len(scaled) - len(labels.set_sizes)])
    intents = every
    if allowed is not None:
        intents = np.full_like(every, -np.inf)
        intents[list(allowed)] = every[list(allowed)]
    if labels.weighs_intents:
        return _choose_weighed_set(intents, every, sizes, labels.set_sizes, temperature)
    if labels.most_intents:
        return _choose_counted_set(intents, sizes[: len(every if allowed is None else allowed)])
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
    if labels.weighs_intents:
        fitting = choice.top * (1 - choice.probabilities[labels.out_of_scope_ids].max(initial=0))
    elif labels.is_multi:
        fitting = float(real.max(initial=0))
    else:
        fitting = float(real.sum()) * choice.top / choice.confidence
    return rounded(calibration.of_distance(distance) * fitting)


def rounded(probability: float) -> float:
    # Digits past these vary with the device and with a text's neighbours in its batch.
    return round(float(probability), 4)


def _choose_counted_set(intents: LogOdds, sizes: LogOdds) -> Choice:
    """As many as the model counts. A threshold would pick both or neither of two rivals."""
    size = int(sizes.argmax()) + 1
    chosen = np.argsort(-intents, kind="stable")[:size].tolist()
    share = np.exp(intents[chosen].sum() - _log_odds_by_size(intents, size)[size])
    confidence, probabilities = _softmax(sizes)[size - 1] * share, _sigmoids(intents)
    return Choice(chosen, min(1, float(confidence)), float(probabilities[chosen[0]]), probabilities)


def _choose_weighed_set(
    allowed: LogOdds, every: LogOdds, of_sizes: LogOdds, sizes: range, temperature: float
) -> Choice:
    """A set's score is the sum of its intents' and its size's. Few examples teach no counting."""
    of_sizes = SIZE_WEIGHT * of_sizes + INTENT_BONUS / temperature * np.array(sizes)
    order = np.argsort(-allowed, kind="stable")[: sizes[-1]]
    best = np.append(0, allowed[order].cumsum())[sizes.start :] + of_sizes

    def log_total(intents: LogOdds) -> float:
        by_size = _log_odds_by_size(intents, sizes[-1])[sizes.start :]
        return float(np.logaddexp.reduce(by_size + of_sizes))

    total = log_total(allowed)
    share = 1.0 if allowed is every else math.exp(total - log_total(every))
    confidence = min(1.0, math.exp(best.max() - total))
    return Choice(order[: sizes[best.argmax()]].tolist(), confidence, share, _sigmoids(allowed))


def _log_odds_by_size(intents: LogOdds, most: int) -> Float[np.ndarray, " most+1"]:
    """The log of the summed odds of all sets of each size, from 0 on."""
    totals, among_earlier = [0.0], np.zeros_like(intents)
    for _ in range(most):
        running = np.logaddexp.accumulate(among_earlier + intents)
        totals.append(running[-1])
        among_earlier = np.append(-np.inf, running[:-1])
    return np.array(totals)


def _sigmoids(scores: LogOdds) -> Float[np.ndarray, " n"]:
    return 0.5 + 0.5 * np.tanh(scores / 2)


def _softmax(scores: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
    weights: np.ndarray = np.exp(scores - scores.max())
    return weights / float(weights.sum())
