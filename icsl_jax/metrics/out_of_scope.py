"""How well `in_scope_confidence` parts in-scope texts from the rest, whatever the threshold.

Neither score is a sum over lines, so each is made linear in them for the paired test.
"""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from icsl_jax.data.record import Utterance, means_out_of_scope

RECALL = 0.95
Inside = Float[np.ndarray, " in_scope"]
Outside = Float[np.ndarray, " out_of_scope"]
Linear = tuple[float, Inside, Outside]
"""A score, and a term for each line. The score moves as the sum of the two kinds' means does."""


def roc_tallies(
    gold: Sequence[Utterance], predicted: Sequence[Utterance]
) -> dict[str, Float[np.ndarray, "lines 2"]]:
    """For each line with a gold intent: the score plus the line's influence on it, and 1."""
    inside, outside = list[int](), list[int]()
    for line, utterance in enumerate(gold):
        if utterance.intent is not None:
            (outside if means_out_of_scope(utterance.intent) else inside).append(line)
    # A blank text has no confidence, and no threshold accepts it. Any other `None` becomes NaN.
    given = np.array([p.in_scope_confidence if p.text.strip() else -1 for p in predicted], float)
    if not (inside and outside) or np.isnan(given[inside + outside]).any():
        return {}
    found, count = {}, len(inside) + len(outside)
    for name, linear in (("out_of_scope_auroc", _auroc), ("out_of_scope_fpr95", _fpr95)):
        score, *by_kind = linear(given[inside], given[outside])
        found[name] = tally = np.zeros((len(gold), 2))
        for lines, terms in zip((inside, outside), by_kind, strict=True):
            influences = (terms - math.fsum(terms) / len(lines)) / len(lines)
            tally[lines, 0], tally[lines, 1] = score + count * influences, 1
    return found


def _auroc(inside: Inside, outside: Outside) -> Linear:
    """The terms are DeLong's: the share of the other kind that each line is ranked rightly with."""
    beaten = _share_below(inside, np.sort(outside))
    return math.fsum(beaten) / len(inside), beaten, 1 - _share_below(outside, np.sort(inside))


def _share_below(
    values: Float[np.ndarray, " values"], ordered: Float[np.ndarray, " others"]
) -> Float[np.ndarray, " values"]:
    """A tie counts as a half."""
    ranks = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return ranks / (2 * len(ordered))


def _fpr95(inside: Inside, outside: Outside) -> Linear:
    """The lines in scope set the threshold, and so move the score by the slope of the ROC curve.

    That is taken across the recall's own 95% interval, as in Woodruff's interval for a quantile.
    With under about 30 lines in scope, it finds differences too readily.
    """
    reach = 1.96 * math.sqrt(RECALL * (1 - RECALL) / len(inside))
    recalls = np.clip([RECALL - reach, RECALL, RECALL + reach], 0, 1)
    thresholds = -np.quantile(-inside, recalls, method="inverted_cdf")
    low, rate, high = (outside >= thresholds[:, None]).mean(axis=1)
    high = high if RECALL + reach < 1 else 1  # So few lines put no lower bound on the threshold.
    slope = (high - low) / (recalls[2] - recalls[0])
    # Strictly over it, or else under 20 lines in scope would all have one term, and no variance.
    return rate, -slope * (inside > thresholds[1]), 1.0 * (outside >= thresholds[1])
