"""From log-probabilities to a record. Dev scoring and `predict` both decode here."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.bio import Span
from icsl_jax.data.words import trim_punctuation
from icsl_jax.labels import Labels
from icsl_jax.schema import Slot, Utterance


@dataclass(frozen=True)
class Reading:
    """What the network makes of one utterance, as log-probabilities."""

    words: list[Span]
    intents: Float[np.ndarray, " intents"]
    tags: Float[np.ndarray, "words tags"]


def decode(utterance: Utterance, reading: Reading | None, labels: Labels, trim: bool) -> Utterance:
    """The prediction for `utterance`. A blank one has no reading, no intent and no slots."""
    if reading is None:
        return Utterance(utterance.text, None, (), utterance.words)
    path = best_valid_path(reading.tags)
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


def best_valid_path(scores: Float[np.ndarray, "words tags"]) -> Int[np.ndarray, " words"]:
    """The likeliest tags in which each `I-` follows its own type. Ids are those of `Labels`."""
    greedy = scores.argmax(axis=1)
    tags = greedy.tolist()
    if all(
        tag == 0 or tag % 2 or before in (tag - 1, tag)
        for before, tag in zip([0, *tags], tags, strict=False)
    ):
        return greedy

    # Viterbi. `O` and `B-` may follow any tag, and `I-` only two, so a word costs O(tags).
    inside = np.arange(2, scores.shape[1], 2)
    best = scores[0].astype(np.float64)
    best[inside] = -np.inf
    came_from = np.empty(scores.shape, np.int32)
    for word in range(1, len(scores)):
        came_from[word] = best.argmax()
        came_from[word, inside] = np.where(best[inside - 1] >= best[inside], inside - 1, inside)
        best = best[came_from[word]] + scores[word]
    path = np.empty_like(greedy)
    path[-1] = best.argmax()
    for word in range(len(scores) - 1, 0, -1):
        path[word - 1] = came_from[word, path[word]]
    return path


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
