"""From log-probabilities to a record. Dev scoring and `predict` both decode here."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.bio import Span
from icsl_jax.data.words import trim_punctuation
from icsl_jax.inference.chain import best_valid_path, log_marginals
from icsl_jax.labels import Labels
from icsl_jax.schema import Slot, Utterance


@dataclass(frozen=True)
class Reading:
    """What the network makes of one utterance, as log-probabilities."""

    words: list[Span]
    intents: Float[np.ndarray, " intents"]
    tags: Float[np.ndarray, "words tags"]
    path: Int[np.ndarray, " words"]

    @classmethod
    def of(
        cls,
        words: list[Span],
        intents: np.ndarray,
        tags: np.ndarray,
        transitions: np.ndarray | None,
    ) -> "Reading":
        path = best_valid_path(tags, transitions)
        return cls(
            words, intents, tags if transitions is None else log_marginals(tags, transitions), path
        )


def decode(utterance: Utterance, reading: Reading | None, labels: Labels, trim: bool) -> Utterance:
    """The prediction for `utterance`. A blank one has no reading, no intent and no slots."""
    if reading is None:
        return Utterance(utterance.text, None, (), utterance.words)
    path = reading.path
    chosen = reading.tags[np.arange(len(path)), path].tolist()
    slots = []
    for first, last, slot_type in _runs(path.tolist()):
        start, end = reading.words[first][0], reading.words[last][1]
        if trim:
            start, end = trim_punctuation(utterance.text, start, end)
        if start < end:
            confidence = _probability(min(chosen[first : last + 1]))
            slots.append(
                Slot(start, end, labels.slots[slot_type], utterance.text[start:end], confidence)
            )
    if not labels.intents:
        return Utterance(utterance.text, None, tuple(slots), utterance.words)
    top = int(reading.intents.argmax())
    return Utterance(
        utterance.text,
        labels.intents[top],
        tuple(slots),
        utterance.words,
        _probability(reading.intents[top]),
    )


def _runs(path: list[int]) -> list[list[int]]:
    """The first word, last word and slot type of each span in a valid path."""
    runs = []
    for word, tag in enumerate(path):
        if tag % 2:
            runs.append([word, word, tag // 2])
        elif tag:
            runs[-1][1] = word
    return runs


def _probability(log_probability: float) -> float:
    # Digits past these vary with the device and with a text's neighbours in its batch.
    return round(math.exp(log_probability), 4)
