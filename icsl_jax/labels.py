"""The classes that a model can predict, which come from its training data alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from icsl_jax.batch import NO_LABEL
from icsl_jax.bio import OUTSIDE
from icsl_jax.schema import INTENT_SEPARATOR, Utterance


@dataclass(frozen=True)
class Labels:
    intents: tuple[str, ...]
    slots: tuple[str, ...]
    intent_policy: str = "joined"

    @classmethod
    def from_data(cls, utterances: Sequence[Utterance], intent_policy: str) -> "Labels":
        # `a#b` and `b#a` are one class, which takes the commoner spelling.
        names: dict[frozenset[str], str] = {}
        counts = Counter(utterance.intents for utterance in utterances if utterance.intent)
        for intents, _ in counts.most_common():
            learnt = intents[:1] if intent_policy == "first" else intents
            names.setdefault(frozenset(learnt), INTENT_SEPARATOR.join(learnt))
        slots = {slot.label for utterance in utterances for slot in utterance.slots or ()}
        return cls(tuple(sorted(names.values())), tuple(sorted(slots)), intent_policy)

    @cached_property
    def tags(self) -> tuple[str, ...]:
        """`O` is 0, each `B-` tag is odd, and its `I-` tag follows it."""
        return (OUTSIDE, *(f"{prefix}-{slot}" for slot in self.slots for prefix in "BI"))

    def intent_id(self, utterance: Utterance) -> int:
        intents = utterance.intents[:1] if self.intent_policy == "first" else utterance.intents
        return self._intent_ids.get(frozenset(intents), NO_LABEL)

    def tag_ids(self, tags: Sequence[str]) -> list[int]:
        return [self._tag_ids.get(tag, NO_LABEL) for tag in tags]

    def unknown(self, utterances: Sequence[Utterance]) -> list[str]:
        """The intents and slot types in `utterances` that these labels lack."""
        intents = {u.intent for u in utterances if u.intent and self.intent_id(u) == NO_LABEL}
        slots = {slot.label for u in utterances for slot in u.slots or ()}.difference(self.slots)
        return sorted(intents) + sorted(slots)

    @cached_property
    def _intent_ids(self) -> dict[frozenset[str], int]:
        return {
            frozenset(name.split(INTENT_SEPARATOR)): index
            for index, name in enumerate(self.intents)
        }

    @cached_property
    def _tag_ids(self) -> dict[str, int]:
        return {tag: index for index, tag in enumerate(self.tags)}
