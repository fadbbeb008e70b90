"""Intent, slot and sentence scores. docs/scores.md defines each."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from icsl_jax.bio import tags_from_slots
from icsl_jax.errors import UserError, raise_problems
from icsl_jax.schema import Slot, Utterance

Scores = dict[str, float | None]
"""Fractions, and `n`. A score with nothing to count is `None`."""


def score(gold: Sequence[Utterance], predicted: Sequence[Utterance]) -> Scores:
    """Score predictions against the gold, in order. A label that the gold lacks is not counted."""
    _check_paired(gold, predicted)
    pairs = list(zip(gold, predicted, strict=True))
    intents = [(g.intents, p.intents) for g, p in pairs if g.intent]
    tags = [None if g.slots is None else tag_pair(g, p) for g, p in pairs]
    sentences = [
        (not g.intent or set(g.intents) == set(p.intents)) and (pair is None or pair[0] == pair[1])
        for (g, p), pair in zip(pairs, tags, strict=True)
        if g.intent or pair is not None
    ]
    return {
        "n": len(gold),
        "intent_accuracy": _mean(set(true) == set(guess) for true, guess in intents),
        "intent_accuracy_first": _mean(true[:1] == guess[:1] for true, guess in intents),
        "intent_accuracy_any": _mean(bool(guess) and guess[0] in true for true, guess in intents),
        **_slot_scores([pair for pair in tags if pair is not None]),
        "sentence_accuracy": _mean(sentences),
    }


def tag_pair(gold: Utterance, predicted: Utterance) -> tuple[list[str], list[str]]:
    """Gold and predicted tags over the gold's words or, if it has none, over exact characters."""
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
    return tags_from_slots(words, true), tags_from_slots(words, guessed)


def _slot_scores(pairs: Sequence[tuple[list[str], list[str]]]) -> Scores:
    # seqeval loads scikit-learn, which takes a second that a run should not spend before it starts.
    from seqeval.metrics.sequence_labeling import get_entities

    # An `O` after each utterance keeps spans apart when all are read as one sequence.
    sides = [[tag for pair in pairs for tag in (*pair[side], "O")] for side in (0, 1)]
    true, guessed = (set(get_entities(tags)) for tags in sides)
    # Strict IOB2 accepts the same spans, less those that do not open with `B-`.
    strict_true, strict_guessed = (
        {span for span in spans if tags[span[1]].startswith("B-")}
        for spans, tags in zip((true, guessed), sides, strict=True)
    )
    right = len(true & guessed)
    return {
        "slot_precision": _ratio(right, len(guessed)),
        "slot_recall": _ratio(right, len(true)),
        "slot_f1": _ratio(2 * right, len(true) + len(guessed)),
        "slot_f1_strict": _ratio(
            2 * len(strict_true & strict_guessed), len(strict_true) + len(strict_guessed)
        ),
    }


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


def _mean(hits: Iterable[bool]) -> float | None:
    counted = list(hits)
    return _ratio(sum(counted), len(counted))


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
