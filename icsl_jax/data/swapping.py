"""New utterances, made by swapping slot values for others of their type."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from random import Random

from icsl_jax.data.augmentation import Augment
from icsl_jax.data.record import Slot, Utterance, plain, slots_in

SWAPPED_SHARE = 0.7
LOOKUP_SHARE = 0.5
"""Of the swaps. A table of thousands of values would otherwise crowd out train's own."""
Lookups = Mapping[str, Sequence[str]]


def swapping(lookups: Lookups) -> Augment:
    """`train.swapped_copies`, as an `augment` hook."""
    return lambda utterances, epoch, rng, config: with_swapped_copies(
        utterances, config.train.swapped_copies, lookups
    )


def with_swapped_copies(
    utterances: Sequence[Utterance], copies: int, lookups: Lookups | None = None
) -> Iterator[Utterance]:
    """The utterances, and then `copies` variants of each.

    One with nothing to swap is repeated, so that intents keep their shares. The variants are the
    same for every seed, which keeps the batches' shape, and so the compiled step, the same too.
    """
    yield from utterances
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for slot in slots_in(utterances):
        found[_value_type(slot)][slot.value] = None
    values, rng = {kind: list(each) for kind, each in found.items()}, Random(0)

    def draw(slot: Slot) -> str:
        if (listed := (lookups or {}).get(slot.label)) and rng.random() < LOOKUP_SHARE:
            return rng.choice(listed)
        return rng.choice(values[_value_type(slot)])

    for utterance in [*utterances] * copies:
        slots = utterance.slots or ()
        yield with_values(
            utterance, [draw(s) if rng.random() < SWAPPED_SHARE else s.value for s in slots]
        )


def with_values(utterance: Utterance, values: Sequence[str]) -> Utterance:
    """With one of these in the place of each slot's value."""
    text, slots, done = "", [], 0
    for slot, value in zip(utterance.slots or (), values, strict=True):
        text += utterance.text[done : slot.start] + value
        start = len(text) - len(value)
        slots.append(replace(slot, start=start, end=len(text), value=value, canonical=None))
        done = slot.end
    text += utterance.text[done:]
    if text == utterance.text:
        return utterance
    words = utterance.words and tuple(text.split())
    return replace(utterance, text=text, slots=tuple(slots), words=words)


def match_lookups(tables: Lookups, train: Sequence[Utterance]) -> tuple[Lookups, list[str]]:
    """The tables' values by train's slot types, and the names of the tables that fit none."""
    if not tables:
        return {}, []
    matched: dict[str, dict[str, None]] = defaultdict(dict)
    labels: dict[str, set[str]] = defaultdict(set)
    for slot in slots_in(train):
        for name in (slot.label, _value_type(slot)):
            labels[plain(name)].add(slot.label)
    for name, values in tables.items():
        for label in labels.get(plain(name), ()):
            matched[label] |= dict.fromkeys(values)
    unmatched = [name for name in tables if plain(name) not in labels]
    return {label: list(values) for label, values in matched.items()}, unmatched


def _value_type(slot: Slot) -> str:
    """`toloc.city_name` and `fromloc.city_name` take the same values."""
    return slot.label.rpartition(".")[2]
