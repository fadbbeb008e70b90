"""What train never shows of a slot type, so that the decoder can doubt it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np
from jaxtyping import Bool, Float

from icsl_jax.data.labels import Labels
from icsl_jax.data.record import Utterance

FEWEST_SINGLE = 3
"""Examples of a type, before it says anything that none has it twice."""


@dataclass(frozen=True)
class SlotPriors:
    labels: Labels
    penalty: float
    """In log-probability."""
    by_intent: Mapping[str, Sequence[str]]
    """The types that each intent is seen with. One that is not here may have any."""
    single: Sequence[str]
    """The types that no example has twice."""

    @classmethod
    def count(
        cls, train: Sequence[Utterance], labels: Labels, penalty: float
    ) -> "SlotPriors | None":
        if not (penalty and labels.slots):
            return None
        seen: dict[str, set[str]] = defaultdict(set)
        uses, repeated = Counter[str](), set[str]()
        for utterance in (each for each in train if each.slots is not None):
            kinds = Counter(slot.kind for slot in utterance.slots or ())
            uses.update(kinds)
            repeated.update(kind for kind, count in kinds.items() if count > 1)
            if not labels.is_multi and (ids := labels.intent_ids(utterance)):
                seen[labels.intents[ids[0]]].update(kinds)
        single = [kind for kind in sorted(uses.keys() - repeated) if uses[kind] >= FEWEST_SINGLE]
        return cls(labels, penalty, {name: sorted(seen[name]) for name in sorted(seen)}, single)

    @classmethod
    def combined(cls, members: Sequence["SlotPriors | None"]) -> "SlotPriors | None":
        """What none of these models has seen, at their mean penalty."""
        if not (found := [each for each in members if each]):
            return None
        by_intent = {
            name: sorted({kind for each in found for kind in each.by_intent[name]})
            for name in found[0].by_intent
            if all(name in each.by_intent for each in found)
        }
        single = [kind for kind in found[0].single if all(kind in each.single for each in found)]
        penalty = fmean(each.penalty if each else 0 for each in members)
        return cls(found[0].labels, penalty, by_intent, single)

    def given(
        self, intents: Float[np.ndarray, " intents"], tags: Float[np.ndarray, "words tags"]
    ) -> Float[np.ndarray, "words tags"]:
        """The tags' log-probabilities, with each intent's penalties in its own share."""
        if not self.by_intent:
            return tags
        fitting = np.vecdot(self._is_seen, np.exp(intents))
        by_type = np.log(fitting + (1 - fitting).clip(0) * np.exp(-self.penalty))
        scores = tags + np.append(0, by_type.repeat(2)).astype(np.float32)
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)

    @cached_property
    def repeat_penalties(self) -> Float[np.ndarray, " tags"]:
        """What each tag costs once the utterance has had it."""
        return self.penalty * np.isin(self.labels.tags, [f"B-{kind}" for kind in self.single])

    @cached_property
    def _is_seen(self) -> Bool[np.ndarray, "slots intents"]:
        slots = self.labels.slots
        columns = [np.isin(slots, self.by_intent.get(name, slots)) for name in self.labels.intents]
        return np.stack(columns, axis=1)
