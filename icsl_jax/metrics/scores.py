"""Intent, slot and sentence scores. docs/scores.md defines each."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
from jaxtyping import Float

from icsl_jax.data.bio import Span, tags_from_slots
from icsl_jax.data.record import MODEL_TASK, Slot, Utterance, means_out_of_scope
from icsl_jax.errors import UserError, raise_problems
from icsl_jax.metrics.out_of_scope import roc_tallies
from icsl_jax.metrics.reliability import calibration_error, judged

SERVED = "served_accuracy"
TITLES = {
    SERVED: "served accuracy",
    "intent_accuracy": "intent accuracy (same set)",
    "intent_accuracy_first": "intent accuracy (first)",
    "intent_accuracy_any": "intent accuracy (any)",
    "intent_f1": "intent F1 (macro)",
    "intent_f1_micro": "intent F1 (micro)",
    "slot_precision": "slot precision",
    "slot_recall": "slot recall",
    "slot_f1": "slot F1",
    "slot_f1_strict": "slot F1 (strict IOB2)",
    "slot_f1_overlap": "slot F1 (overlap)",
    "sentence_accuracy": "sentence accuracy",
    "in_scope_accuracy": "in-scope accuracy",
    "out_of_scope_recall": "out-of-scope recall",
    "out_of_scope_auroc": "out-of-scope AUROC",
    "out_of_scope_fpr95": "out-of-scope FPR at 95% recall",
}
"""The scores that have a tally for each utterance, and so can be compared in pairs."""
ALL_TITLES = TITLES | {"calibration_error": "calibration error"}
HEADLINE = ("intent_accuracy", "slot_f1", "sentence_accuracy")
Scores = dict[str, float | None]
"""Fractions, and `n`. A score with nothing to count is `None`."""
Tally = Float[np.ndarray, "utterances 2"]
"""What each utterance adds to a score's numerator and to its denominator."""
Tallier = Callable[[Sequence[Utterance], Sequence[Utterance]], dict[str, Tally]]
Entity = tuple[str, int, int]
"""A span as seqeval gives it: its type, and its first and last word."""


def is_custom(name: str) -> bool:
    """Whether a key among a split's scores is one that a method added."""
    return name not in (*ALL_TITLES, "n", "by", "not_in_train") and not name.endswith("_loss")


def titles_of(columns: Collection[Mapping[str, object]]) -> dict[str, str]:
    """The built-in scores' titles, and then those that these columns have from a method."""
    own = {name: name for scores in columns for name in filter(is_custom, scores)}
    hidden = () if has_out_of_scope(columns) else (SERVED,)
    return {name: title for name, title in ALL_TITLES.items() if name not in hidden} | own


def has_out_of_scope(columns: Iterable[Mapping[str, object]]) -> bool:
    """Without such lines, served accuracy only repeats in-scope accuracy, and is not shown."""
    return any(scores.get("out_of_scope_recall") is not None for scores in columns)


def titles_scored(columns: Collection[Scores]) -> dict[str, str]:
    """Of `titles_of`, those that some column has a value for."""
    return {
        name: title
        for name, title in titles_of(columns).items()
        if any(scores.get(name) is not None for scores in columns)
    }


def score_rows(columns: Collection[Scores]) -> list[list[str]]:
    """A table below its header: the count of utterances, and then each score in percent."""
    rows = [["utterances", *(str(scores["n"]) for scores in columns)]]
    for name, title in titles_scored(columns).items():
        rows.append([title, *(percent(scores.get(name)) for scores in columns)])
    return rows


def title_of_score(name: str) -> str:
    return ALL_TITLES.get(name, name)


def merit(name: str, value: float) -> float:
    """A score's value, signed so that higher is better."""
    return -value if name == "out_of_scope_fpr95" else value


def compute_scores(gold: Sequence[Utterance], predicted: Sequence[Utterance]) -> Scores:
    """Score predictions against the gold, in order.

    A label that the gold lacks is not counted, and nor is one that their model has not learnt.
    """
    return {
        "n": len(gold),
        **totals(tallies(gold, predicted)),
        "calibration_error": calibration_error(judged(gold, predicted)),
    }


def totals(by_score: Mapping[str, Tally]) -> Scores:
    # An exact sum, so that the order of the utterances changes no digit.
    sums = {name: map(math.fsum, tally.T.tolist()) for name, tally in by_score.items()}
    return {name: part / whole if whole else None for name, (part, whole) in sums.items()}


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.2f}"


def tallies(gold: Sequence[Utterance], predicted: Sequence[Utterance]) -> dict[str, Tally]:
    _check_paired(gold, predicted)
    tasks = (p.extra.get(MODEL_TASK, "joint") for p in predicted)
    gold = list(map(Utterance.for_task, gold, tasks))
    found = {name: np.zeros((len(gold), 2)) for name in TITLES} | roc_tallies(gold, predicted)
    known = [None if g.intent is None else g.intents for g in gold]
    found["intent_f1"] = macro_f1_tally(known, [p.intents for p in predicted])
    for index, (g, p) in enumerate(zip(gold, predicted, strict=True)):
        counts, is_right = {}, []
        if g.intent is not None:
            true, guess = g.intents, p.intents
            is_right.append(set(true) == set(guess))
            counts["intent_accuracy"] = int(is_right[0]), 1
            counts["intent_accuracy_first"] = int(true[:1] == guess[:1]), 1
            counts["intent_accuracy_any"] = int(guess[0] in true if guess else not true), 1
            counts["intent_f1_micro"] = 2 * len({*true} & {*guess}), len({*true}) + len({*guess})
            is_rejected = bool(p.out_of_scope) or means_out_of_scope(p.intent)
            if means_out_of_scope(g.intent):
                counts[SERVED] = counts["out_of_scope_recall"] = int(is_rejected), 1
            else:
                is_served = is_right[0] and not is_rejected
                counts[SERVED] = counts["in_scope_accuracy"] = int(is_served), 1
        if g.slots is not None:
            _, true_tags, guessed_tags = tagged_words(g, p)
            is_right.append(true_tags == guessed_tags)
            counts |= _slot_counts(true_tags, guessed_tags)
        if is_right:
            counts["sentence_accuracy"] = int(all(is_right)), 1
        for name, pair in counts.items():
            found[name][index] = pair
    return found


def tagged_words(gold: Utterance, predicted: Utterance) -> tuple[list[Span], list[str], list[str]]:
    """The gold's words, or else exact runs of characters, and both sides' tags on them."""
    true = gold.slots or ()
    guessed = predicted.slots or ()
    if predicted.text != gold.text:
        guessed = _respaced(guessed, predicted.text, gold.text)
    if gold.words is not None:
        words = gold.word_spans()
    else:
        words = list(
            pairwise(
                sorted({edge for slot in (*true, *guessed) for edge in (slot.start, slot.end)})
            )
        )
    return words, tags_from_slots(words, true), tags_from_slots(words, guessed)


def _slot_counts(true_tags: list[str], guessed_tags: list[str]) -> dict[str, tuple[int, int]]:
    # seqeval loads scikit-learn, which takes a second that a run should not spend before it starts.
    from seqeval.metrics.sequence_labeling import get_entities

    true, guessed = set(get_entities(true_tags)), set(get_entities(guessed_tags))
    # Strict IOB2 accepts the same spans, less those that do not open with `B-`.
    strict_true = {span for span in true if true_tags[span[1]].startswith("B-")}
    strict_guessed = {span for span in guessed if guessed_tags[span[1]].startswith("B-")}
    right = len(true & guessed)
    touched = _touching(true, guessed)
    false = len(guessed) - _touching(guessed, true)
    return {
        "slot_precision": (right, len(guessed)),
        "slot_recall": (right, len(true)),
        "slot_f1": (2 * right, len(true) + len(guessed)),
        "slot_f1_strict": (
            2 * len(strict_true & strict_guessed),
            len(strict_true) + len(strict_guessed),
        ),
        "slot_f1_overlap": (2 * touched, touched + len(true) + false),
    }


def _touching(spans: Iterable[Entity], others: Iterable[Entity]) -> int:
    """How many of the spans share a word with one of the others that has their type."""
    covered = {(kind, word) for kind, first, last in others for word in range(first, last + 1)}
    return sum(
        any((kind, word) in covered for word in range(first, last + 1))
        for kind, first, last in spans
    )


def _check_paired(gold: Sequence[Utterance], predicted: Sequence[Utterance]) -> None:
    if len(gold) != len(predicted):
        raise UserError(
            f"There are {len(gold)} gold utterances and {len(predicted)} predictions. "
            "Give one prediction for each, in the same order."
        )
    raise_problems(
        [
            f"{p.place} has the text {p.text[:60]!r}, but {g.place} has {g.text[:60]!r}. Keep the "
            "gold's texts and order."
            for g, p in zip(gold, predicted, strict=True)
            if g.text != p.text and "".join(g.text.split()) != "".join(p.text.split())
        ]
    )


def _respaced(slots: Iterable[Slot], text: str, target: str) -> tuple[Slot, ...]:
    """Slots moved onto `target`, which differs from their text in white space alone."""
    before = [0, *accumulate(not character.isspace() for character in text)]
    offsets = [offset for offset, character in enumerate(target) if not character.isspace()]
    return tuple(
        replace(s, start=offsets[before[s.start]], end=offsets[before[s.end] - 1] + 1)
        for s in slots
    )


def macro_f1_tally(
    gold: Sequence[Collection[str] | None], predicted: Sequence[Collection[str]]
) -> Float[np.ndarray, "lines 2"]:
    """For each line whose gold is known: the score plus the line's influence on it, and 1.

    A mean of ratios is no sum over lines, so each label's F1 is made linear in them. The
    influences add up to 0, and their variance is the score's.
    """
    pairs = {
        line: (set(true), set(guess))
        for line, (true, guess) in enumerate(zip(gold, predicted, strict=True))
        if true is not None
    }
    right = Counter(label for true, guess in pairs.values() for label in true & guess)
    named = Counter(label for pair in pairs.values() for side in pair for label in side)
    f1 = {label: 2 * right[label] / count for label, count in named.items()}
    total = math.fsum(f1.values())
    tally = np.zeros((len(gold), 2))
    for line, (true, guess) in pairs.items() if f1 else ():
        influence = math.fsum(
            ((label in other) - f1[label]) / named[label]
            for side, other in ((true, guess), (guess, true))
            for label in side
        )
        tally[line] = (total + len(pairs) * influence) / len(f1), 1
    return tally
