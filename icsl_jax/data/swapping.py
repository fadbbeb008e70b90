"""New utterances, made by swapping slot values for others of their type."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from random import Random

from icsl_jax.data.record import Slot, Utterance, plain, slots_in
from icsl_jax.data.synonyms import Synonyms, match_form
from icsl_jax.errors import list_names

logger = logging.getLogger(__name__)
SENTENCES_PER_SYNONYM = 4
"""Fewer, where these would outnumber train's own."""
SWAPPED_SHARE = 0.7
LOOKUP_SHARE = 0.5
"""Of the swaps. A table of thousands of values would otherwise crowd out train's own."""
Lookups = Mapping[str, Sequence[str]]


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
        yield _with_values(
            utterance, [draw(s) if rng.random() < SWAPPED_SHARE else s.value for s in slots]
        )


def synonym_examples(
    train: Sequence[Utterance], listed: Synonyms, lookups: Lookups
) -> list[Utterance]:
    """Train's sentences, with each listed synonym and canonical value that no example has.

    One that is listed for any slot takes the types of the other names for the same thing.
    """
    if not listed.by_slot:
        return []
    carriers: dict[str, list[tuple[Utterance, Slot]]] = defaultdict(list)
    types: dict[str, set[str]] = defaultdict(set)
    for utterance in train:
        for slot in utterance.slots or ():
            carriers[slot.label].append((utterance, slot))
            for name in filter(None, (slot.value, slot.canonical)):
                types[match_form(name)].add(slot.label)
    for label, values in lookups.items():
        for value in values:
            types[match_form(value)].add(label)
    used = {(slot.label, match_form(slot.value)) for slot in slots_in(train)}

    wanted, untyped = [], []
    for (label, canonical), values in listed.groups().items():
        found = {each for name in (canonical, *values) for each in types.get(match_form(name), ())}
        labels = {label} & carriers.keys() if label else found or _only(carriers)
        untyped += [] if labels or not carriers else [canonical]
        # A code such as `JFK` or `12:00` is typed too, but one such as `new_york` is not.
        for value in dict.fromkeys([*values, *([] if "_" in canonical else [canonical])]):
            wanted += [
                (each, value) for each in sorted(labels) if (each, match_form(value)) not in used
            ]
    if untyped:
        logger.warning(
            "These synonyms are not taught, since no example shows which slot they belong to: %s. "
            "Mark one name of each in an example.",
            list_names(untyped, 10),
        )
    count, rng = max(1, min(SENTENCES_PER_SYNONYM, len(train) // max(1, len(wanted)))), Random(0)
    return [
        _with_values(
            utterance, [value if each is slot else each.value for each in utterance.slots or ()]
        )
        for label, value in wanted
        for utterance, slot in rng.sample(carriers[label], min(count, len(carriers[label])))
    ]


def _only(labels: Collection[str]) -> set[str]:
    return set(labels) if len(labels) == 1 else set()


def _with_values(utterance: Utterance, values: Sequence[str]) -> Utterance:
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
