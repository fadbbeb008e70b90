"""How far intents' confidences can be trusted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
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


ROUND_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class OperatingPoint:
    threshold: float
    share_kept: float
    accuracy: float | None
    """On the lines that are kept. One that is out of scope is wrong."""
    in_scope_accuracy: float | None
    out_of_scope_recall: float | None
    errors: int
    """The lines that are neither answered rightly nor rightly turned away."""


@dataclass(frozen=True)
class Sweep:
    own: OperatingPoint
    """At the model's threshold."""
    points: list[OperatingPoint]
    """At the round thresholds and the model's, in order."""
    curve: list[tuple[float, float]]
    """The share kept and the accuracy at every threshold."""


def sweep(
    gold: Sequence[Utterance], predicted: Sequence[Utterance], threshold: float
) -> Sweep | None:
    """Over the lines with a gold intent, if any."""
    asked = [(g, p) for g, p in zip(gold, predicted, strict=True) if g.intent]
    if not asked:
        return None
    outside = sum(means_out_of_scope(g.intent) for g, _ in asked)
    inside = len(asked) - outside
    # No threshold keeps a blank line, or one that is predicted to be out of scope.
    answers = [
        (
            Judged(p.in_scope_confidence, set(g.intents) == set(p.intents)),
            means_out_of_scope(g.intent),
        )
        for g, p in asked
        if p.in_scope_confidence is not None and not means_out_of_scope(p.intent)
    ]

    def at(least: float) -> OperatingPoint:
        kept = [(each.is_right, is_out) for each, is_out in answers if each.confidence >= least]
        right = sum(is_right for is_right, _ in kept)
        caught = outside - sum(is_out for _, is_out in kept)
        return OperatingPoint(
            least,
            len(kept) / len(asked),
            right / len(kept) if kept else None,
            right / inside if inside else None,
            caught / outside if outside else None,
            len(asked) - right - caught,
        )

    curve = accuracy_by_coverage([each for each, _ in answers])
    return Sweep(
        at(threshold),
        [at(least) for least in sorted({*ROUND_THRESHOLDS, threshold})],
        [(share * len(answers) / len(asked), accuracy) for share, accuracy in curve],
    )
