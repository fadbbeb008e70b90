"""How far intents' confidences can be trusted."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from icsl_jax.data.record import Utterance, means_out_of_scope

BINS = 15


class Judged(NamedTuple):
    confidence: float
    is_right: bool


class Bin(NamedTuple):
    confidence: float
    accuracy: float
    size: int


def judged(gold: Sequence[Utterance], predicted: Sequence[Utterance]) -> list[Judged]:
    """For the lines that are in scope. How many are not is a choice of the data set's makers."""
    return [
        Judged(p.confidence, set(g.intents) == set(p.intents))
        for g, p in zip(gold, predicted, strict=True)
        if g.intent and not means_out_of_scope(g.intent) and p.confidence is not None
    ]


def bins(answers: Sequence[Judged]) -> list[Bin]:
    """Those of `BINS` equally wide bins of confidence that hold anything."""
    groups = defaultdict(list)
    for answer in answers:
        groups[min(int(answer.confidence * BINS), BINS - 1)].append(answer)
    return [
        Bin(fmean(a.confidence for a in group), fmean(a.is_right for a in group), len(group))
        for _, group in sorted(groups.items())
    ]


def calibration_error(answers: Sequence[Judged]) -> float | None:
    """The expected calibration error."""
    gaps = sum(each.size * abs(each.confidence - each.accuracy) for each in bins(answers))
    return gaps / len(answers) if answers else None


def accuracy_by_coverage(answers: Sequence[Judged]) -> list[tuple[float, float]]:
    """For each threshold, the share of lines that reach it and the accuracy on them."""
    ordered = sorted(answers, key=lambda answer: -answer.confidence)
    rights = accumulate(int(answer.is_right) for answer in ordered)
    # Later lines of one confidence replace earlier ones, since no threshold parts them.
    points = {
        answer.confidence: (count / len(ordered), right / count)
        for count, (answer, right) in enumerate(zip(ordered, rights, strict=True), 1)
    }
    return list(points.values())
