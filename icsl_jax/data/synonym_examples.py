"""Training examples for the listed synonyms that no example has."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random

from icsl_jax.data.record import Slot, Utterance, slots_in
from icsl_jax.data.swapping import Lookups, with_values
from icsl_jax.data.synonyms import Synonyms, match_form
from icsl_jax.data.words import Splitting, split_words
from icsl_jax.errors import list_names

logger = logging.getLogger(__name__)
SENTENCES_PER_SYNONYM = 4
"""Fewer, where these would outnumber train's own."""


def synonym_examples(
    train: Sequence[Utterance], listed: Synonyms, lookups: Lookups, splitting: Splitting
) -> list[Utterance]:
    """Train's sentences, with each synonym in the place of a value of its type."""
    if not listed.by_slot or not any(slots_in(train)):
        return []
    places: dict[str, list[tuple[Utterance, Slot]]] = defaultdict(list)
    for utterance in train:
        for slot in utterance.slots or ():
            places[slot.label].append((utterance, slot))
    wanted = [each for each in _unused(train, listed, lookups) if each[0] in places]
    count = max(1, min(SENTENCES_PER_SYNONYM, len(train) // max(1, len(wanted))))
    made, rng = [], Random(0)
    for label, typed in wanted:
        spaced = " ".join(typed[a:b] for a, b in split_words(Utterance(typed), splitting))
        for utterance, slot in rng.sample(places[label], min(count, len(places[label]))):
            value = spaced if utterance.words else typed
            values = [value if each is slot else each.value for each in utterance.slots or ()]
            made.append(with_values(utterance, values))
    return made


def _unused(
    train: Sequence[Utterance], listed: Synonyms, lookups: Lookups
) -> Iterator[tuple[str, str]]:
    """Slot types and values. One listed for any slot takes the types of its other names."""
    used = {(slot.label, _key(slot.value)) for slot in slots_in(train)}
    meant = {(slot.label, _key(slot.canonical)) for slot in slots_in(train) if slot.canonical}
    in_tables = {(label, _key(value)) for label, values in lookups.items() for value in values}
    types: dict[str, set[str]] = defaultdict(set)
    for label, key in used | meant | in_tables:
        types[key].add(label)
    all_types, untyped = {label for label, _ in used}, []
    for (own, canonical), values in listed.groups().items():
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
