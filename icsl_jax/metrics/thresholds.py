"""What a model would answer, and how well, at each out-of-scope threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

from icsl_jax.data.record import Utterance, means_out_of_scope
from icsl_jax.metrics.reliability import Judged, accuracy_by_coverage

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
