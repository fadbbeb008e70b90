"""The labels that a user lists, with a line about each, and how the data must agree with them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from icsl_jax.data.record import Utterance, means_out_of_scope, slots_in
from icsl_jax.errors import MOST_PROBLEMS_LISTED, UserError

_BETWEEN_CELLS = re.compile(r"[\t,;|]")
_EVERY_DOMAIN = "general"
"""In NLU++'s ontology, which lists the labels of several domains."""


class Described(NamedTuple):
    text: str
    line: int
    domains: frozenset[str] = frozenset()
    examples: tuple[str, ...] = ()
    """Some of a slot's values, or of an intent's texts."""


@dataclass(frozen=True)
class Descriptions:
    file: str = ""
    intents: Mapping[str, Described] = field(default_factory=dict)
    slots: Mapping[str, Described] = field(default_factory=dict)
    implied: frozenset[str] = frozenset()
    """The intents that data may have unlisted, as Rasa's own."""

    def __bool__(self) -> bool:
        return bool(self.file)

    def content(self) -> list[list[tuple[str, ...]]]:
        """What a run depends on, whatever the order of the file."""
        parts = self.intents, self.slots
        return [sorted((n, part[n].text, *part[n].examples) for n in part) for part in parts]

    def intent_examples(self) -> list[Utterance]:
        """Nothing is known of their slots."""
        return [
            Utterance(text, name, file=self.file, line=each.line)
            for name, each in self.intents.items()
            for text in each.examples
        ]

    def slot_examples(self) -> dict[str, tuple[str, ...]]:
        return {name: each.examples for name, each in self.slots.items() if each.examples}

    def unlisted_in(self, utterances: Iterable[Utterance]) -> list[str]:
        """A message for each label that the file lacks, unless it lists none of that kind."""
        unlisted: dict[tuple[str, str], Utterance] = {}
        for utterance in utterances:
            for label in self._unlisted(utterance):
                unlisted.setdefault(label, utterance)
        problems: list[str] = []
        for (kind, name), first in unlisted.items():
            listed = self.intents if kind == "intent" else self.slots
            near = _nearest(name, listed) if len(problems) < MOST_PROBLEMS_LISTED else None
            fix = f"Did you mean {near}? If not, add" if near else "Add"
            problems.append(f"{first.place}: {self.file} has no {kind} {name}. {fix} it there.")
        return problems

    def _unlisted(self, utterance: Utterance) -> Iterator[tuple[str, str]]:
        for intent in utterance.intents if self.intents else ():
            # Rasa's domain has only the `faq` of `faq/hours`, and may have the parts of `a+b`.
            spellings = ([intent], intent.split("/")[:1], intent.split("+"))
            is_listed = any(self.intents.keys() >= {*parts} - self.implied for parts in spellings)
            if not is_listed and not means_out_of_scope(intent):
                yield "intent", intent
        for slot in utterance.slots or () if self.slots else ():
            if slot.label not in self.slots:
                yield "slot", slot.label

    def check_are_unlabelled(self, lines: Sequence[Utterance]) -> None:
        """Refuse a file whose intents were not recognised as such, and would be lost."""

        def listed(line: Utterance) -> str | None:
            first, *others = _BETWEEN_CELLS.split(line.text)
            cells = [first, others[-1]] if others else []
            cells += [value for value in line.extra.values() if isinstance(value, str)]
            return next((cell for cell in cells if cell.strip(' "') in self.intents), None)

        for file, group in groupby(lines, attrgetter("file")):
            intents = [(line, listed(line)) for line in group]
            found = [(line, intent) for line, intent in intents if intent]
            if 2 * len(found) > len(intents):
                raise UserError(
                    f"{found[0][0].place}: {file} is read as text without labels, but most of its "
                    f"lines hold an intent, such as {found[0][1]}. Name its columns, as in "
                    "--columns text=1,intent=2."
                )

    def in_domain_of(self, train: Sequence[Utterance]) -> "Descriptions":
        """Without the labels of domains that no example is from, if some example has a domain."""
        used = [self.intents.get(intent) for u in train for intent in u.intents]
        used += [self.slots.get(slot.label) for slot in slots_in(train)]
        known = {each.domains for each in used if each and each.domains - {_EVERY_DOMAIN}}
        domains = {domain for each in known if len(each) == 1 for domain in each}
        if not domains:
            return self
        domains.update([_EVERY_DOMAIN], *(each for each in known if domains.isdisjoint(each)))
        intents, slots = (
            {name: d for name, d in part.items() if not d.domains or d.domains & domains}
            for part in (self.intents, self.slots)
        )
        return replace(self, intents=intents, slots=slots)

    def intents_lacking_in(self, train: Sequence[Utterance]) -> list[str]:
        """Those with no example. What is out of scope is known by its distance, not by a name."""
        if not self.intents:
            return []
        present = {intent for utterance in train for intent in utterance.intents}
        present |= {intent.partition("/")[0] for intent in present}
        return sorted(
            name
            for name in self.intents.keys() - present
            if not means_out_of_scope(name) and not present.issuperset(name.split("+"))
        )

    def slots_lacking_in(self, train: Sequence[Utterance]) -> list[str]:
        if not self.slots:
            return []
        return sorted(self.slots.keys() - {slot.label for slot in slots_in(train)})


def _nearest(name: str, listed: Iterable[str]) -> str | None:
    """Case and separators aside."""
    by_letters = {_letters(each): each for each in listed}
    near = get_close_matches(_letters(name), by_letters, n=1, cutoff=0.5)
    return by_letters[near[0]] if near else None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
