"""What train never shows of a slot type, so that the decoder can penalise it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np
from jaxtyping import Bool, Float

from icsl_jax.data.labels import Labels


@dataclass(frozen=True)
class SlotPriors:
    labels: Labels
    penalty: float
    """In log-probability."""
    by_intent: Mapping[str, Sequence[str]]
    """The types that each intent is seen with. One that is not here may have any."""
    single: Sequence[str]
    """The types that no example has twice."""
    longest_request: int
    """In words. A longer text may well hold several requests, and so repeat any type."""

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
        return replace(found[0], penalty=penalty, by_intent=by_intent, single=single)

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
