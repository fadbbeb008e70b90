"""How far intents' confidences can be trusted, and what each threshold on them would do."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from icsl_jax.data.record import Utterance, means_out_of_scope

BINS = 15
ROUND_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class Judged(NamedTuple):
    confidence: float
    is_right: bool


class Bin(NamedTuple):
    confidence: float
    accuracy: float
    size: int


class OperatingPoint(NamedTuple):
    threshold: float
    share_kept: float
    accuracy: float | None
    """On the examples that are kept. One that is out of scope is wrong."""
    in_scope_accuracy: float | None
    out_of_scope_recall: float | None
    errors: int
    """The examples that are neither answered rightly nor rightly rejected."""


class Sweep(NamedTuple):
    own: OperatingPoint
    """At the model's threshold."""
    points: list[OperatingPoint]
    """At the round thresholds and the model's, in order."""
    curve: list[tuple[float, float]]
    """The share kept and the accuracy at every threshold."""


def judged(gold: Sequence[Utterance], predicted: Sequence[Utterance]) -> list[Judged]:
    """For the examples in scope. How many are not is a choice of the data set's makers."""
    return [
        Judged(p.confidence, set(g.intents) == set(p.intents))
        for g, p in zip(gold, predicted, strict=True)
        if g.intent is not None and not means_out_of_scope(g.intent) and p.confidence is not None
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
    """For each threshold, the share of examples that reach it and the accuracy on them."""
    ordered = sorted(answers, key=lambda answer: -answer.confidence)
    rights = accumulate(int(answer.is_right) for answer in ordered)
    # Later examples of one confidence replace earlier ones, since no threshold parts them.
    points = {
        answer.confidence: (count / len(ordered), right / count)
        for count, (answer, right) in enumerate(zip(ordered, rights, strict=True), 1)
    }
    return list(points.values())


def keepable(
    gold: Sequence[Utterance], predicted: Sequence[Utterance]
) -> list[tuple[Utterance, Judged]]:
    """The answers that a threshold could keep, each with its gold.

    No threshold keeps a blank text, or one that is predicted to be out of scope.
    """
    return [
        (g, Judged(p.in_scope_confidence, set(g.intents) == set(p.intents)))
        for g, p in zip(gold, predicted, strict=True)
        if g.intent is not None and p.in_scope_confidence is not None
        if not means_out_of_scope(p.intent)
    ]


def sweep(
    gold: Sequence[Utterance], predicted: Sequence[Utterance], threshold: float
) -> Sweep | None:
    """Over the examples with a gold intent, if any."""
    labelled = [each for each in gold if each.intent is not None]
    if not labelled:
        return None
    outside = sum(means_out_of_scope(each.intent) for each in labelled)
    inside = len(labelled) - outside
    pairs = keepable(gold, predicted)
    answers = [answer for _, answer in pairs]
    is_outside = [means_out_of_scope(true.intent) for true, _ in pairs]

    def at(least: float) -> OperatingPoint:
        kept = [index for index, answer in enumerate(answers) if answer.confidence >= least]
        right = sum(answers[index].is_right for index in kept)
        rejected = outside - sum(is_outside[index] for index in kept)
        return OperatingPoint(
            least,
            len(kept) / len(labelled),
            right / len(kept) if kept else None,
            right / inside if inside else None,
            rejected / outside if outside else None,
            len(labelled) - right - rejected,
        )

    curve = accuracy_by_coverage(answers)
    return Sweep(
        at(threshold),
        [at(least) for least in sorted({*ROUND_THRESHOLDS, threshold})],
        [(share * len(answers) / len(labelled), accuracy) for share, accuracy in curve],
    )
