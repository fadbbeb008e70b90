"""Whether two systems differ, given that both the test utterances and the seeds are samples.

A two-way random-effects analysis of the seed-by-utterance table of differences. Each score is a
ratio of sums, which is made linear in the utterances. The difference's variance is the utterances'
part plus the seeds' part, less the noise that both contain. Each part takes its own t quantile, as
in Banerjee's interval: Satterthwaite's degrees of freedom trust a few seeds that agree by chance.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import optimize, special, stats

from icsl_jax.metrics.scores import Tally

CONFIDENCE = 0.95
_ROUNDING = 1e-12
_LEAST_P = 1e-100


@dataclass(frozen=True)
class Difference:
    a: float
    b: float
    difference: float
    low: float
    high: float
    p: float


@dataclass(frozen=True)
class _Variances:
    """Of the difference. The utterances' part and the seeds' part each contain the noise."""

    by_utterance: float
    by_seed: float
    noise: float
    utterance_freedom: int
    sides: Sequence[tuple[float, int]]
    """For each side that varies with the seed: its share of that, and its degrees of freedom."""

    def margin(self, p: float) -> float:
        """Half the width of the interval that misses with probability `p`."""
        t2_utterances = special.stdtrit(self.utterance_freedom, p / 2) ** 2
        t2_seeds = sum(share * special.stdtrit(count, p / 2) ** 2 for share, count in self.sides)
        squared = t2_utterances * self.by_utterance
        squared += max(0, t2_seeds * self.by_seed - t2_utterances * self.noise)
        # Where noise cancels between the sides, keep at least the fewer of the parts' degrees.
        variance = self.by_utterance + max(0, self.by_seed - self.noise)
        return math.sqrt(min(squared, max(t2_seeds, t2_utterances) * variance))


def paired_difference(
    runs_a: Sequence[Tally],
    runs_b: Sequence[Tally],
    seeds: tuple[Sequence[int], Sequence[int]] | None = None,
) -> Difference | None:
    """B - A for one score, from each run's tally on the same utterances.

    `seeds` has each side's seeds, in the order of its runs. Runs of one seed share its luck, such
    as its sample of train, which cancels in their difference. By default no runs share a seed.

    `None` if a run has nothing to count, or there are too few utterances to have a variance.
    """
    if len(runs_a[0]) < 2 or not all(tally[:, 1].any() for tally in (*runs_a, *runs_b)):
        return None
    a, b = _linear(runs_a), _linear(runs_b)
    variances = _variances(a, b, *(seeds or (range(len(a)), range(len(a), len(a) + len(b)))))
    difference = float(b.mean() - a.mean())
    if abs(difference) < _ROUNDING:
        difference = 0.0
    margin = variances.margin(1 - CONFIDENCE)
    low, high = difference - margin, difference + margin
    if all(0 <= side.mean() <= 1 + _ROUNDING for side in (a, b)):
        # With few seeds the margin can reach past what a difference of two fractions can be.
        low, high = max(low, -1.0), min(high, 1.0)
    p = _p_value(difference, variances.margin)
    return Difference(float(a.mean()), float(b.mean()), difference, low, high, p)


def holm(p_values: Sequence[float]) -> list[float]:
    """A family of tests' p-values, corrected to bound the probability of a false finding."""
    corrected, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        corrected[index] = min(1.0, highest)
    return corrected


def margin_over_seeds(values: Sequence[float]) -> float:
    """Half the width of the interval for the mean of two or more seeds, on this test set."""
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * stats.sem(values))


def _linear(runs: Sequence[Tally]) -> Float[np.ndarray, "runs utterances"]:
    """Values whose mean over utterances is each run's score, and whose variance is the score's."""
    parts, wholes = np.moveaxis(np.array(runs, np.float64), -1, 0)
    scores = parts.sum(axis=1, keepdims=True) / wholes.sum(axis=1, keepdims=True)
    return scores + (parts - scores * wholes) / wholes.mean(axis=1, keepdims=True)


def _variances(
    a: Float[np.ndarray, "runs_a utterances"],
    b: Float[np.ndarray, "runs_b utterances"],
    seeds_a: Sequence[int],
    seeds_b: Sequence[int],
) -> _Variances:
    utterances = a.shape[1]
    by_utterance = (b.mean(axis=0) - a.mean(axis=0)).var(ddof=1) / utterances
    counts = len(set(seeds_a)), len(set(seeds_b))
    seeds = sorted({*seeds_a, *seeds_b})
    deviations = np.array([_deviations(a, seeds_a, seeds), _deviations(b, seeds_b, seeds)])
    table = deviations[1] - deviations[0]
    if min(counts) == 1:
        # A side with one seed is taken to vary with the seed as much as the other does.
        table *= math.sqrt(1 + max(counts))
    by_seed = (table.mean(axis=1) ** 2).sum()
    noise = table.var(axis=1, ddof=1).sum() / utterances
    own = (deviations.mean(axis=2) ** 2).sum(axis=1)
    sides = [(part / own.sum(), count - 1) for part, count in zip(own, counts, strict=True) if part]
    return _Variances(by_utterance, by_seed, noise, utterances - 1, sides)


def _deviations(
    runs: Float[np.ndarray, "runs utterances"], own_seeds: Sequence[int], seeds: Sequence[int]
) -> Float[np.ndarray, "seeds utterances"]:
    """How far each seed moves the side's mean, scaled so that the squares sum to its variance."""
    count = len(set(own_seeds))
    moves = np.equal.outer(seeds, own_seeds) @ (runs - runs.mean(axis=0)) / len(runs)
    return moves * math.sqrt(count / (count - 1)) if count > 1 else np.zeros_like(moves)


def _p_value(difference: float, margin: Callable[[float], float]) -> float:
    """The p whose interval just reaches 0, so that the test and the interval always agree."""

    def overshoot(log_p: float) -> float:
        return margin(math.exp(log_p)) - abs(difference)

    if overshoot(0) >= 0:
        return 1.0
    if overshoot(math.log(_LEAST_P)) < 0:
        return 0.0
    return math.exp(optimize.brentq(overshoot, math.log(_LEAST_P), 0))
