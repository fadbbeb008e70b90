"""The classes that a model can predict: those of train, and any that are listed beside it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

import regex

from icsl_jax.data.bio import OUTSIDE
from icsl_jax.data.intents import MultiLabel, SingleLabel, WeighedSets
from icsl_jax.data.record import (
    INTENT_SEPARATOR,
    Utterance,
    means_out_of_scope,
    slots_in,
    split_intents,
)

NO_LABEL = -1
"""A target that the loss skips: padding, a word's later tokens, or a label that is not known."""
_WORD_IN_NAME = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{Lo}\p{Lm}\p{M}]+")


@dataclass(frozen=True)
class Labels:
    intents: tuple[str, ...]
    slots: tuple[str, ...]
    intent_policy: str = "joined"
    most_intents: int = 0
    """Under `multi`, the size of the largest set."""
    fewest_intents: int = 1
    """It is 0 if a text may have no intent."""
    weighs_intents: bool = False
    """Whether a set's size follows from its intents' scores too, and not only from the sizes'."""
    intent_bonus: float = 0.0
    size_weight: float = 1.0
    slots_of_intents: dict[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    """The slot types that each single intent takes, and so may get as a bare reply."""

    @classmethod
    def from_data(
        cls,
        utterances: Sequence[Utterance],
        intent_policy: str,
        kept: "Labels | None" = None,
        listed: Sequence[str] = (),
        most_intents: int = 1,
    ) -> "Labels":
        """The data's labels, those of `kept`, and the `listed` intents.

        `most_intents` is the size of the largest set, where no example shows it.
        """
        # `a#b` and `b#a` are one class, which takes the commoner spelling.
        names: dict[frozenset[str], str] = {}
        counts = Counter(u.intents for u in utterances if u.intent is not None)
        others = [split_intents(name) for name in (*(kept.intents if kept else ()), *listed)]
        for intents in filter(None, [*others, *(intents for intents, _ in counts.most_common())]):
            for learnt in _classes(intents, intent_policy):
                names.setdefault(frozenset(learnt), INTENT_SEPARATOR.join(learnt))
        slots = {slot.kind for slot in slots_in(utterances)}
        slots.update(kept.slots if kept else ())
        labels = cls(tuple(sorted(names.values())), tuple(sorted(slots)), intent_policy)
        if intent_policy != "multi" or not names:
            return labels
        sizes = [len(set(each)) for each in counts] or [0, min(len(names), most_intents)]
        sizes += [1, *(kept.set_sizes if kept else ())]
        return replace(labels, most_intents=max(sizes), fewest_intents=min(sizes))

    def for_task(self, task: str) -> "Labels":
        """Without the labels that a single task does not learn."""
        if task == "intent":
            return replace(self, slots=())
        return Labels((), self.slots, self.intent_policy) if task == "slots" else self

    @property
    def set_sizes(self) -> range:
        """Those that a prediction may have under `multi`."""
        return range(self.fewest_intents, self.most_intents + 1)

    @cached_property
    def intent_outputs(self) -> tuple[str, ...]:
        """What the intent head scores: each intent and then, under `multi`, each size of set."""
        return (*self.intents, *(f"{INTENT_SEPARATOR}{size}" for size in self.set_sizes))

    @cached_property
    def tags(self) -> tuple[str, ...]:
        """`O` is 0, each `B-` tag is odd, and its `I-` tag follows it."""
        return (OUTSIDE, *(f"{prefix}-{slot}" for slot in self.slots for prefix in "BI"))

    @cached_property
    def out_of_scope_ids(self) -> list[int]:
        return [index for index, name in enumerate(self.intents) if means_out_of_scope(name)]

    @property
    def is_multi(self) -> bool:
        return self.intent_policy == "multi"

    @cached_property
    def kind(self) -> SingleLabel | MultiLabel:
        if self.weighs_intents:
            return WeighedSets(self.set_sizes, self.intent_bonus, self.size_weight)
        return MultiLabel(self.set_sizes) if self.is_multi else SingleLabel()

    def intent_ids(self, utterance: Utterance) -> list[int]:
        """One class or, under `multi`, several and their number. None if an intent is unknown."""
        classes = _classes(utterance.intents, self.intent_policy)
        ids = [self.intent_sets.get(frozenset(each), NO_LABEL) for each in classes]
        if NO_LABEL in ids or utterance.intent is None:
            return []
        size, sizes = len(set(ids)), self.set_sizes
        return [*ids, len(self.intents) + sizes.index(size)] if size in sizes else ids

    def tag_ids(self, tags: Sequence[str]) -> list[int]:
        return [self._tag_ids.get(tag, NO_LABEL) for tag in tags]

    def unknown(self, utterances: Sequence[Utterance]) -> list[str]:
        """The intents and slot types in `utterances` that these labels lack."""
        intents = {u.intent for u in utterances if u.intent and not self.intent_ids(u)}
        slots = {slot.kind for slot in slots_in(utterances)}.difference(self.slots)
        return sorted(intents) + sorted(slots)

    @cached_property
    def intent_sets(self) -> dict[frozenset[str], int]:
        """Each class's id, by its single intents."""
        return {frozenset(split_intents(name)): index for index, name in enumerate(self.intents)}

    @cached_property
    def _tag_ids(self) -> dict[str, int]:
        return {tag: index for index, tag in enumerate(self.tags)}


def _classes(intents: tuple[str, ...], policy: str) -> list[tuple[str, ...]]:
    if policy == "multi":
        return [(intent,) for intent in intents]
    return [intents[:1] if policy == "first" else intents]


def spelt_out(name: str) -> str:
    """A name as words, such as "card arrival" for `cardArrival`. Its digits stay."""
    return " ".join(regex.findall(rf"{_WORD_IN_NAME.pattern}|\d+|\p{{So}}", name)).lower()


def phrases(intents: Sequence[str]) -> dict[int, str]:
    """Each intent's name as a phrase, such as "card arrival" for `card_arrival`, by its index.

    Digits go, and so does a prefix that all share. `17` and `INT_03` thus have no phrase.
    """
    words = {
        index: [word.lower() for word in _WORD_IN_NAME.findall(name)]
        for index, name in enumerate(intents)
        if not means_out_of_scope(name)
    }
    columns = zip(*words.values(), strict=False)
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    found = {index: " ".join(each[shared:]) for index, each in words.items()}
    counts = Counter(found.values())
    return {index: text for index, text in found.items() if len(text) > 1 and counts[text] == 1}
