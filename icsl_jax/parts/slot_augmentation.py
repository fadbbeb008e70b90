"""Slot augmentation: values are swapped and masked, so that a slot is learnt from its context.

A tagger with few examples would otherwise memorise their values. Lookup tables give further values
to swap in, and a listed synonym that no example uses is put into some of them.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from icsl_jax.method import Example, Settings, Slot, Start, Utterance, edit, list_names, match_form

PART = "slot_augmentation"
logger = logging.getLogger("icsl_jax.parts")


def prepare(start: Start, config: Settings) -> Start:
    train = [*start.train, *_with_synonyms(start, config.slot_augmentation.synonym_sentences)]
    if copies := config.train.swapped_copies:
        train += _swapped(train, copies, start, config)
    elif config.train.masked_values:  # With one copy, a masked word would never be seen.
        train, copies = train * config.train.epochs, config.train.epochs - 1
    return start._replace(train=train, copies=start.copies * (1 + copies))


def annotate(examples: list[Example], rng: np.random.Generator, config: Settings) -> list[Example]:
    if not (share := config.train.masked_values):
        return examples
    return [
        each._replace(
            masked={i for i, tag in enumerate(each.tags) if tag > 0 and rng.random() < share}
        )
        for each in examples
    ]


def _swapped(
    train: Sequence[Utterance], copies: int, start: Start, config: Settings
) -> list[Utterance]:
    """One with nothing to swap is repeated, so that the intents keep their shares.

    Every seed gets the same copies, and so batches of the same shape, which compile once.
    """
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for slot in (slot for utterance in train for slot in utterance.slots or ()):
        found[slot.value_type][slot.value] = None
    values, rng = {kind: list(each) for kind, each in found.items()}, Random(0)
    keys, tables = config.slot_augmentation, start.data.lookups

    def change(slot: Slot) -> tuple[int, int, str]:
        is_listed = slot.label in tables and rng.random() < keys.lookup_share
        among = tables[slot.label] if is_listed else values[slot.value_type]
        return slot.start, slot.end, rng.choice(among)

    def swapped(utterance: Utterance) -> Utterance:
        changes = [change(s) for s in utterance.slots or () if rng.random() < keys.swapped_share]
        return edit(utterance, changes) if changes else utterance

    return [swapped(utterance) for utterance in [*train] * copies]


def _with_synonyms(start: Start, most: int) -> Iterator[Utterance]:
    """Train's sentences, with each synonym in the place of a value of its type."""
    places: dict[str, list[tuple[Utterance, Slot]]] = defaultdict(list)
    for utterance in start.data.train if start.data.synonyms.by_slot else ():
        for slot in utterance.slots or ():
            places[slot.label].append((utterance, slot))
    if not (places and (wanted := [each for each in _unused(start) if each[0] in places])):
        return
    # They are not to outnumber train's own sentences.
    count, rng = min(most, max(1, len(start.data.train) // len(wanted))), Random(0)
    for label, typed in wanted:
        spaced = " ".join(typed[a:b] for a, b in start.words(Utterance(typed)))
        for utterance, slot in rng.sample(places[label], min(count, len(places[label]))):
            yield edit(utterance, [(slot.start, slot.end, spaced if utterance.words else typed)])


def _unused(start: Start) -> Iterator[tuple[str, str]]:
    """Slot types and values. One listed for any slot takes the types of its other names."""
    slots = [slot for utterance in start.data.train for slot in utterance.slots or ()]
    used = {(slot.label, _key(slot.value)) for slot in slots}
    meant = {(slot.label, _key(slot.canonical)) for slot in slots if slot.canonical}
    listed = {(label, _key(v)) for label, values in start.data.lookups.items() for v in values}
    types: dict[str, set[str]] = defaultdict(set)
    for label, key in used | meant | listed:
        types[key].add(label)
    all_types, untyped = {label for label, _ in used}, []
    for (own, canonical), values in start.data.synonyms.groups().items():
        found = {own} if own else set().union(*(types[_key(n)] for n in (canonical, *values)))
        if not (labels := found or (all_types if len(all_types) == 1 else set())):
            untyped.append(canonical)
        # People type `JFK` or `12:00` too, but not a code such as `new_york`.
        for value in dict.fromkeys(values if "_" in canonical else [*values, canonical]):
            yield from ((each, value) for each in sorted(labels) if (each, _key(value)) not in used)
    if untyped:
        logger.warning(
            "These synonyms are not taught, since no example shows which slot they belong to: %s. "
            "Mark one name of each in an example.",
            list_names(untyped, 10),
        )


def _key(value: str) -> str:
    """Without spaces, since train may have `w e c h a t`."""
    return match_form(value).replace(" ", "")
