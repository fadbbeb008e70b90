"""What a slot's value stands for, as "NYC" stands for "New York"."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from icsl_jax.data.record import Slot, Utterance, plain, slots_in

ANY_SLOT = ""
Tables = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Synonyms:
    by_slot: Tables = field(default_factory=dict)
    """For each slot type, and for `ANY_SLOT`: canonical values, by the `plain` form of a value."""

    @classmethod
    def marked_in(cls, utterances: Iterable[Utterance]) -> "Synonyms":
        by_slot: dict[str, dict[str, str]] = {}
        for slot in slots_in(utterances):
            if slot.canonical:
                by_slot.setdefault(slot.label, {})[plain(slot.value)] = slot.canonical
        return cls(by_slot)

    def __or__(self, later: "Synonyms") -> "Synonyms":
        """Both together. What `later` says of a value for any slot replaces all that this said."""
        replaced = later.by_slot.get(ANY_SLOT, {})
        merged = {
            slot: {value: name for value, name in table.items() if value not in replaced}
            for slot, table in self.by_slot.items()
        }
        for slot, table in later.by_slot.items():
            merged.setdefault(slot, {}).update(table)
        return Synonyms({slot: table for slot, table in merged.items() if table})

    def canonical(self, slot: str, value: str) -> str | None:
        """What the value stands for, which may be itself in its proper case and spacing."""
        if not self.by_slot:
            return None
        if found := _look_up(self.by_slot, slot, value):
            return found
        respelt = _look_up(self._spellings, slot, value)
        return None if respelt == value else respelt

    def fill_in(self, utterances: list[Utterance]) -> list[Utterance]:
        """With a canonical value on each slot that lacks one and is a synonym."""

        def filled(slot: Slot) -> Slot:
            found = slot.canonical or self.canonical(slot.label, slot.value)
            return replace(slot, canonical=found)

        if not self.by_slot:
            return utterances
        return [replace(u, slots=u.slots and tuple(map(filled, u.slots))) for u in utterances]

    def without_types(self) -> dict[str, str]:
        """One table for all slots."""
        tables = [*self.by_slot.values(), self.by_slot.get(ANY_SLOT, {})]
        return {value: name for table in tables for value, name in table.items()}

    @cached_property
    def _spellings(self) -> Tables:
        return {
            slot: {plain(name): name for name in table.values()}
            for slot, table in self.by_slot.items()
        }


def _look_up(tables: Tables, slot: str, value: str) -> str | None:
    key = plain(value)
    return tables.get(slot, {}).get(key) or tables.get(ANY_SLOT, {}).get(key)
