"""What a system got wrong, by label and by kind. Spans are those that the scores count.

An example that is rejected is judged as such, whatever the best guess at its intent.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace

from icsl_jax.data.bio import slots_from_tags
from icsl_jax.data.record import INTENT_SEPARATOR, Slot, Utterance, means_out_of_scope, plain
from icsl_jax.metrics.breakdown import Breakdown
from icsl_jax.metrics.reliability import Judged, Sweep, judged, sweep
from icsl_jax.metrics.scores import tagged_words

OUT_OF_SCOPE = "out of scope"
"""Stands for every name of that intent, and for being rejected."""
INTENT_KINDS = ("wrong intent", "rejected", "not rejected")
SLOT_KINDS = ("missed", "spurious", "wrong type", "wrong boundary")
WRONG_INTENT, REJECTED, NOT_REJECTED = INTENT_KINDS
MISSED, SPURIOUS, WRONG_TYPE, WRONG_BOUNDARY = SLOT_KINDS
Pair = tuple[str, str]
"""A true label, and the one that was given in its place."""


@dataclass
class LabelCounts:
    gold: int = 0
    predicted: int = 0
    right: int = 0
    mistakes: int = 0
    """The utterances in which this label is missed or wrongly given."""


@dataclass(frozen=True)
class Mistake:
    index: int
    gold: Utterance
    predicted: Utterance
    kinds: list[str]
    intents: list[str]
    """The intents that it misses or wrongly gives, as `Analysis` names them."""
    slots: list[str]
    """The same for slot types."""
    intent_confusions: list[Pair]
    slot_confusions: list[Pair]
    """One for each span that has the wrong type."""


@dataclass
class Analysis:
    intents: dict[str, LabelCounts] = field(default_factory=lambda: defaultdict(LabelCounts))
    slots: dict[str, LabelCounts] = field(default_factory=lambda: defaultdict(LabelCounts))
    intent_confusions: Counter[Pair] = field(default_factory=Counter)
    slot_confusions: Counter[Pair] = field(default_factory=Counter)
    slot_outcomes: Counter[tuple[str, bool]] = field(default_factory=Counter)
    """By kind, or `right`, and by whether the value is a slot's value in train."""
    mistakes: list[Mistake] = field(default_factory=list)
    judged: list[Judged] = field(default_factory=list)
    sweep: Sweep | None = None
    breakdowns: dict[str, Breakdown] = field(default_factory=dict)
    """By the name of a field."""


def slot_values(train: Sequence[Utterance]) -> set[str]:
    return {plain(slot.value) for utterance in train for slot in utterance.slots or ()}


def intent_label(utterance: Utterance) -> str:
    """The name under which a true or predicted intent is counted."""
    if utterance.out_of_scope or means_out_of_scope(utterance.intent):
        return OUT_OF_SCOPE
    return INTENT_SEPARATOR.join(sorted(set(utterance.intents))) or "-"


def analyse(
    gold: Sequence[Utterance],
    predicted: Sequence[Utterance],
    seen_values: Set[str],
    threshold: float | None = None,
) -> Analysis:
    """With the model's `threshold`, it also sweeps the threshold."""
    found = Analysis(judged=judged(gold, predicted))
    if threshold is not None:
        found.sweep = sweep(gold, predicted, threshold)
    for index, (g, p) in enumerate(zip(gold, predicted, strict=True)):
        # Gold may be a model's output. As in the scores, only its intent gives its scope.
        g = replace(g, out_of_scope=None)
        kinds, intents, slots, intent_pairs, slot_pairs = [], [], [], [], []
        if g.intent is not None:
            true, guess = intent_label(g), intent_label(p)
            intents = _count(found.intents, [true], [guess], [true] if true == guess else [])
            if true != guess:
                intent_pairs.append((true, guess))
                kinds.append(_intent_kind(true, guess))
            elif true == OUT_OF_SCOPE:
                continue  # Nothing acts on the slots of a rejected example.
        if g.slots is not None:
            words, *tags = tagged_words(g, p)
            trues, guesses = (
                [replace(s, opens_inside=False) for s in slots_from_tags(g.text, words, side)]
                for side in tags
            )
            rights = set(trues) & set(guesses)
            labels = ([slot.label for slot in side] for side in (trues, guesses, rights))
            slots = _count(found.slots, *labels)
            for kind, slot, other in _outcomes(trues, guesses):
                found.slot_outcomes[kind, plain(slot.value) in seen_values] += 1
                if kind == WRONG_TYPE:
                    slot_pairs.append((slot.label, other.label))
                if kind in SLOT_KINDS:
                    kinds.append(kind)
        if kinds:
            kinds = list(dict.fromkeys(kinds))
            found.mistakes.append(
                Mistake(index, g, p, kinds, intents, slots, intent_pairs, slot_pairs)
            )
            found.intent_confusions.update(intent_pairs)
            found.slot_confusions.update(slot_pairs)
    return found


def _intent_kind(true: str, guess: str) -> str:
    if guess == OUT_OF_SCOPE:
        return REJECTED
    return NOT_REJECTED if true == OUT_OF_SCOPE else WRONG_INTENT


def _outcomes(trues: Sequence[Slot], guesses: Sequence[Slot]) -> Iterator[tuple[str, Slot, Slot]]:
    """One outcome for each gold span, and one for each predicted span that touches no gold."""
    for true in trues:
        guess = next((guess for guess in guesses if _overlap(true, guess)), None)
        if guess is None:
            yield MISSED, true, true
        elif (guess.start, guess.end) != (true.start, true.end):
            yield WRONG_BOUNDARY, true, guess
        else:
            yield "right" if guess.label == true.label else WRONG_TYPE, true, guess
    for guess in guesses:
        if not any(_overlap(true, guess) for true in trues):
            yield SPURIOUS, guess, guess


def _overlap(first: Slot, second: Slot) -> bool:
    return first.start < second.end and second.start < first.end


def _count(
    table: dict[str, LabelCounts], gold: list[str], predicted: list[str], right: list[str]
) -> list[str]:
    """Add one utterance's labels to the table, and give those that are wrong in it."""
    for label in gold:
        table[label].gold += 1
    for label in predicted:
        table[label].predicted += 1
    for label in right:
        table[label].right += 1
    wrong = list(Counter(gold + predicted) - Counter(2 * right))
    for label in wrong:
        table[label].mistakes += 1
    return wrong
