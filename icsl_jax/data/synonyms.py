"""What a slot's value stands for, as "NYC" stands for "New York"."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from icsl_jax.data.record import Slot, Utterance, folded, plain

ANY_SLOT = ""
Tables = Mapping[str, Mapping[str, str]]
_FULL_WIDTH = re.compile("[\uff00-\uffef]+")
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201a\u02bc\u201c\u201d\u201e", "''''" + '"""')


class Synonym(NamedTuple):
    slot: str
    value: str
    canonical: str
    place: str


def match_form(value: str) -> str:
    """The form in which values match. A phone's keyboard curls their quotes, or widens them."""
    return plain(
        _FULL_WIDTH.sub(lambda wide: unicodedata.normalize("NFKC", wide[0]), value)
    ).translate(_STRAIGHT_QUOTES)


def marked(utterances: Iterable[Utterance]) -> Iterator[Synonym]:
    for u in utterances:
        for slot in u.slots or ():
            if slot.canonical:
                yield Synonym(slot.label, slot.value, slot.canonical, u.place)


def ambiguous(synonyms: Sequence[Synonym]) -> list[Synonym]:
    """Those whose value also stands for something else in their slot."""
    meanings = defaultdict(set)
    for each in synonyms:
        meanings[each.slot, match_form(each.value)].add(match_form(each.canonical))
    return [each for each in synonyms if len(meanings[each.slot, match_form(each.value)]) > 1]


@dataclass(frozen=True)
class Synonyms:
    by_slot: Tables = field(default_factory=dict)
    """For each slot type, and for `ANY_SLOT`: canonical values, by the `folded` form of a value."""
    typed: Mapping[str, str] = field(default_factory=dict, compare=False)
    """How each `folded` value was spelt, which training needs and a model does not."""

    @classmethod
    def of(cls, synonyms: Sequence[Synonym]) -> "Synonyms":
        """A value that stands for two things is left out, since either would be a guess."""
        by_slot: dict[str, dict[str, str]] = {}
        left_out = set(ambiguous(synonyms))
        for each in synonyms:
            if each not in left_out:
                by_slot.setdefault(each.slot, {})[folded(each.value)] = each.canonical
        return cls(by_slot, {folded(each.value): each.value for each in synonyms})

    @classmethod
    def marked_in(cls, utterances: Iterable[Utterance]) -> "Synonyms":
        return cls.of(list(marked(utterances)))

    def __or__(self, later: "Synonyms") -> "Synonyms":
        """Both together. What `later` says of a value for any slot replaces all that this said."""
        replaced = later._meanings.get(ANY_SLOT, {})
        merged = {
            slot: {v: name for v, name in table.items() if match_form(v) not in replaced}
            for slot, table in self.by_slot.items()
        }
        for slot, table in later.by_slot.items():
            merged.setdefault(slot, {}).update(table)
        return Synonyms(
            {slot: table for slot, table in merged.items() if table}, {**self.typed, **later.typed}
        )

    def canonical(self, slot: str, value: str) -> str | None:
        """What the value stands for, which may be itself in its proper case and spacing."""
        if not self.by_slot:
            return None
        if found := _look_up(self._meanings, slot, value):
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

    def groups(self) -> dict[tuple[str, str], list[str]]:
        """The values, by their slot type and what they stand for."""
        found = defaultdict(list)
        for slot, table in self.by_slot.items():
            for value, name in table.items():
                found[slot, name].append(self.typed.get(value, value))
        return found

    def without_types(self) -> dict[str, str]:
        """One table for all slots."""
        tables = [*self.by_slot.values(), self.by_slot.get(ANY_SLOT, {})]
        return {value: name for table in tables for value, name in table.items()}

    @cached_property
    def _meanings(self) -> Tables:
        return {
            slot: {match_form(value): name for value, name in table.items()}
            for slot, table in self.by_slot.items()
        }

    @cached_property
    def _spellings(self) -> Tables:
        return {
            slot: {match_form(name): name for name in table.values()}
            for slot, table in self.by_slot.items()
        }


def _look_up(tables: Tables, slot: str, value: str) -> str | None:
    key = match_form(value)
    return tables.get(slot, {}).get(key) or tables.get(ANY_SLOT, {}).get(key)
