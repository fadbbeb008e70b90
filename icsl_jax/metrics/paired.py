"""Whether two systems differ, given that both the test utterances and the seeds are samples.

A t-test on crossed random effects. Each score is a ratio of sums, which is made linear in the
utterances. The difference's variance is the utterances' part plus each system's seeds' part, less
the noise that both parts contain, with Satterthwaite's degrees of freedom.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import stats

from icsl_jax.metrics.scores import Tally

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Difference:
    a: float
    b: float
    difference: float
    low: float
    high: float
    p: float


def paired_difference(runs_a: Sequence[Tally], runs_b: Sequence[Tally]) -> Difference | None:
    """B - A for one score, from each run's tally on the same utterances.

    `None` if a run has nothing to count, or there are too few utterances to have a variance.
    """
    if len(runs_a[0]) < 2 or not all(tally[:, 1].any() for tally in (*runs_a, *runs_b)):
        return None
    a, b = _linear(runs_a), _linear(runs_b)
    utterances = a.shape[1]
    by_utterance = (b.mean(axis=0) - a.mean(axis=0)).var(ddof=1) / utterances
    variance, parts = by_utterance, [(by_utterance, utterances - 1)]
    for system, other in ((a, b), (b, a)):
        if (seeds := len(system)) > 1:
            seed_means = system.mean(axis=1)
            by_seed = seed_means.var(ddof=1)
            residuals = system - system.mean(axis=0)[None] - seed_means[:, None] + system.mean()
            noise = (residuals**2).sum() / ((seeds - 1) * (utterances - 1)) / utterances
            # A system with one run is taken to vary with the seed as much as the other does.
            weight = 1 / seeds + (len(other) == 1)
            variance += weight * max(0, by_seed - noise)
            parts.append((weight * by_seed, seeds - 1))

    difference = float(b.mean() - a.mean())
    if variance < 1e-20:
        margin, p = 0.0, float(abs(difference) < 1e-12)
    else:
        freedom = max(1, variance**2 / sum(part**2 / count for part, count in parts))
        margin = float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom)) * math.sqrt(variance)
        p = float(2 * stats.t.sf(abs(difference) / math.sqrt(variance), freedom))
    # With few seeds the margin can reach past what a difference of two scores can be.
    low, high = max(difference - margin, -1.0), min(difference + margin, 1.0)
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
