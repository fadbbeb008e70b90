"""Single-label and multi-label intents: their targets, loss, averages and decoding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Scores = Float[np.ndarray, " outputs"]
Several = Float[np.ndarray, "n outputs"]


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


class SingleLabel:
    """A text has one intent. The scores are log-probabilities."""

    def from_logits(self, logits: np.ndarray) -> np.ndarray:
        return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)

    def probabilities(self, scores: Scores) -> Scores:
        return _softmax(scores)

    def loss(self, scores: Scores, ids: Sequence[int]) -> float:
        return -float(scores[ids].sum())

    def over_windows(self, scores: Several) -> Scores:
        return log_mean(scores)

    def over_models(self, scaled: Several, temperature: float) -> Scores:
        """From each one's calibrated scores, those that this temperature makes their mean of."""
        return self.from_logits(temperature * log_mean(self.from_logits(scaled)))

    def choose(
        self, scores: Scores, temperature: float, allowed: Sequence[int] | None = None
    ) -> Choice:
        every = scores.astype(np.float64) / temperature
        probabilities = _softmax(intents := _only(allowed, every))
        best = int(intents.argmax())
        top = (probabilities if allowed is None else _softmax(every))[best]
        return Choice([best], float(probabilities[best]), float(top), probabilities)

    def probability_in_scope(self, choice: Choice, outside: Sequence[int]) -> float:
        """That the text has an allowed intent which is none of those that mean out of scope."""
        real = np.delete(choice.probabilities, outside) if outside else choice.probabilities
        return float(real.sum()) * choice.top / choice.confidence


@dataclass(frozen=True)
class MultiLabel:
    """A text has a set of intents. The scores are the log-odds of each, and then of each size."""

    sizes: range

    def from_logits(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def probabilities(self, scores: Scores) -> Scores:
        return 0.5 + 0.5 * np.tanh(scores / 2)

    def loss(self, scores: Scores, ids: Sequence[int]) -> float:
        return float(np.logaddexp(0, scores).sum() - scores[ids].sum())

    def over_windows(self, scores: Several) -> Scores:
        return np.max(scores, axis=0)

    def over_models(self, scaled: Several, temperature: float) -> Scores:
        return temperature * scaled.mean(axis=0)

    def choose(
        self, scores: Scores, temperature: float, allowed: Sequence[int] | None = None
    ) -> Choice:
        """As many as the model counts. A threshold would pick both or neither of two rivals."""
        every, sizes = np.split(scores.astype(np.float64) / temperature, [-len(self.sizes)])
        intents, sizes = _only(allowed, every), sizes[: len(every if allowed is None else allowed)]
        size, probabilities = int(sizes.argmax()) + 1, self.probabilities(intents)
        chosen = np.argsort(-intents, kind="stable")[:size].tolist()
        share = np.exp(intents[chosen].sum() - _log_odds_by_size(intents, size)[size])
        confidence = min(1, float(_softmax(sizes)[size - 1] * share))
        return Choice(chosen, confidence, float(probabilities[chosen[0]]), probabilities)

    def probability_in_scope(self, choice: Choice, outside: Sequence[int]) -> float:
        return float(np.delete(choice.probabilities, outside).max(initial=0))


@dataclass(frozen=True)
class WeighedSets(MultiLabel):
    """A set's score is the sum of its intents' and its size's. Few examples teach no counting."""

    intent_bonus: float
    size_weight: float

    def choose(
        self, scores: Scores, temperature: float, allowed: Sequence[int] | None = None
    ) -> Choice:
        sizes, bonus = self.sizes, self.intent_bonus / temperature
        every, of_sizes = np.split(scores.astype(np.float64) / temperature, [-len(sizes)])
        intents = _only(allowed, every)
        of_sizes = self.size_weight * of_sizes + bonus * np.array(sizes)
        order = np.argsort(-intents, kind="stable")[: sizes[-1]]
        best = np.append(0, intents[order].cumsum())[sizes.start :] + of_sizes

        def log_total(among: Scores) -> float:
            by_size = _log_odds_by_size(among, sizes[-1])[sizes.start :]
            return float(np.logaddexp.reduce(by_size + of_sizes))

        total, chosen = log_total(intents), order[: sizes[best.argmax()]].tolist()
        share = 1.0 if allowed is None else math.exp(total - log_total(every))
        confidence = min(1.0, math.exp(best.max() - total))
        return Choice(chosen, confidence, share, self.probabilities(intents))

    def probability_in_scope(self, choice: Choice, outside: Sequence[int]) -> float:
        return choice.top * float(1 - choice.probabilities[list(outside)].max(initial=0))


def log_mean(logs: np.ndarray) -> np.ndarray:
    """The log of the mean of probabilities, from their logs along the first axis."""
    top = np.nan_to_num(logs.max(axis=0))  # Equal rows then give themselves, to the last bit.
    with np.errstate(divide="ignore"):
        mean: np.ndarray = top + np.log(np.exp(logs - top).mean(axis=0))
    return mean


def _only(allowed: Sequence[int] | None, scores: Scores) -> Scores:
    if allowed is None:
        return scores
    kept = np.full_like(scores, -np.inf)
    kept[list(allowed)] = scores[list(allowed)]
    return kept


def _log_odds_by_size(intents: Scores, most: int) -> Float[np.ndarray, " most+1"]:
    """The log of the summed odds of all sets of each size, from 0 on."""
    totals, among_earlier = [0.0], np.zeros_like(intents)
    for _ in range(most):
        running = np.logaddexp.accumulate(among_earlier + intents)
        totals.append(running[-1])
        among_earlier = np.append(-np.inf, running[:-1])
    return np.array(totals)


def _softmax(scores: Scores) -> Scores:
    weights: np.ndarray = np.exp(scores - scores.max())
    return weights / float(weights.sum())
