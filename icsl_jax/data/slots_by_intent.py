"""Which slot types train has under each intent, so that the decoder can doubt the others."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from icsl_jax.data.labels import Labels
from icsl_jax.data.record import Utterance


@dataclass(frozen=True)
class SlotsByIntent:
    labels: Labels
    penalty: float
    """It is taken off the log-probability of a type that the intent was never seen with."""
    seen: Mapping[str, Sequence[str]]
    """An intent whose slots train never gives is not here, and may have any."""

    @classmethod
    def count(
        cls, train: Sequence[Utterance], labels: Labels, penalty: float
    ) -> "SlotsByIntent | None":
        if not (penalty and labels.slots) or len(labels.intents) < 2 or labels.is_multi:
            return None
        seen: dict[str, set[str]] = defaultdict(set)
        for utterance in train:
            if utterance.slots is not None and (ids := labels.intent_ids(utterance)):
                seen[labels.intents[ids[0]]].update(slot.kind for slot in utterance.slots)
        return cls(labels, penalty, {intent: sorted(seen[intent]) for intent in sorted(seen)})

    def given(
        self, intents: Float[np.ndarray, " intents"], tags: Float[np.ndarray, "words tags"]
    ) -> Float[np.ndarray, "words tags"]:
        """The tags' log-probabilities, with each intent's penalties in its own share."""
        fitting = np.vecdot(self._is_seen, np.exp(intents))
        by_type = np.log(fitting + (1 - fitting).clip(0) * np.exp(-self.penalty))
        scores = tags + np.append(0, by_type.repeat(2)).astype(np.float32)
        top = scores.max(axis=1, keepdims=True)
        return scores - top - np.log(np.exp(scores - top).sum(axis=1, keepdims=True))

    @cached_property
    def _is_seen(self) -> Bool[np.ndarray, "slots intents"]:
        slots, columns = self.labels.slots, (self.seen.get(each) for each in self.labels.intents)
        return np.array([np.isin(slots, slots if own is None else own) for own in columns]).T.copy()
