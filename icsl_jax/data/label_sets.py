"""Data sets that each have their own labels, for pretraining on many at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple

from icsl_jax.config.keys import PretrainingSettings
from icsl_jax.data.descriptions import Described, Descriptions
from icsl_jax.data.record import Utterance, means_out_of_scope, slots_in


class Label(NamedTuple):
    names: Sequence[str]
    """What it might be called."""
    description: str
    values: Sequence[str] = ()


@dataclass(frozen=True)
class LabelSet:
    name: str
    intents: Mapping[str, Label]
    slots: Mapping[str, Label]
    lines: Sequence[Utterance]

    @classmethod
    def of(cls, name: str, lines: Sequence[Utterance], listed: Descriptions) -> "LabelSet":
        def label(name: str, described: Described | None, values: Sequence[str] = ()) -> Label:
            return Label([name], described.text if described else "", values)

        values = defaultdict(list)
        for slot in slots_in(lines):
            values[slot.kind, slot.label].append(slot.value)
        intents = sorted(
            {each for u in lines for each in u.intents if not means_out_of_scope(each)}
        )
        return cls(
            name,
            {intent: label(intent, listed.intents.get(intent)) for intent in intents},
            {kind: label(kind, listed.slots.get(own), v) for (kind, own), v in values.items()},
            [line for line in lines if line.is_labelled and line.text.strip()],
        )

    @cached_property
    def by_intent(self) -> Mapping[str | None, Sequence[Utterance]]:
        """The lines. Those with no intent are under `None`."""
        found = defaultdict[str | None, list[Utterance]](list)
        for line in self.lines:
            names: list[str | None] = [each for each in line.intents if each in self.intents]
            for name in names or [None]:
                found[name].append(line)
        return found

    def filled(self, line: Utterance, rng: Random, keys: PretrainingSettings) -> Utterance:
        """One of `lines`, as it is trained on."""
        return line

    def value(self, slot: str, rng: Random) -> str:
        return rng.choice(self.slots[slot].values)

    def content(self) -> object:
        """What a run depends on."""
        return self.intents, self.slots, [line.to_dict() for line in self.lines]
