"""Lookup tables, which list further values of a slot type."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from icsl_jax.data.record import Utterance, plain, slots_in

Lookups = Mapping[str, Sequence[str]]


def match_lookups(tables: Lookups, train: Sequence[Utterance]) -> tuple[Lookups, list[str]]:
    """The tables' values by train's slot types, and the names of the tables that fit none."""
    if not tables:
        return {}, []
    matched: dict[str, dict[str, None]] = defaultdict(dict)
    labels: dict[str, set[str]] = defaultdict(set)
    for slot in slots_in(train):
        for name in (slot.label, slot.value_type):
            labels[plain(name)].add(slot.label)
    for name, values in tables.items():
        for label in labels.get(plain(name), ()):
            matched[label] |= dict.fromkeys(values)
    unmatched = [name for name in tables if plain(name) not in labels]
    return {label: list(values) for label, values in matched.items()}, unmatched
