"""From scores to a record. Dev scoring, `predict`, exports and the server decode here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.bio import Span
from icsl_jax.data.words import trim_punctuation
from icsl_jax.inference.chain import best_valid_path, log_marginals
from icsl_jax.inference.confidence import Calibration, choose
from icsl_jax.labels import Labels
from icsl_jax.schema import INTENT_SEPARATOR, Slot, Utterance, means_out_of_scope, plain

UNCALIBRATED = Calibration()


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


def decode(
    utterance: Utterance,
    reading: Reading | None,
    labels: Labels,
    trim: bool,
    calibration: Calibration = UNCALIBRATED,
    synonyms: Mapping[str, str] | None = None,
    top_k: int = 0,
) -> Utterance:
    """The prediction for `utterance`. A blank one has no reading, no intent and no slots."""
    text, slots = utterance.text, []
    for start, end, kind, log_probability in spans(utterance, reading, trim) if reading else ():
        confidence = _rounded(calibration.of_slot(log_probability))
        canonical = synonyms.get(plain(text[start:end])) if synonyms else None
        slots.append(
            Slot.of_kind(
                labels.slots[kind], text, start, end, confidence=confidence, canonical=canonical
            )
        )
    if reading is None or not labels.intents:
        return Utterance(
            text,
            None,
            tuple(slots),
            utterance.words,
            out_of_scope=reading is None,
            ranking=() if top_k else None,
        )
    choice = choose(reading.intents, calibration.temperature, labels.most_intents)
    intent = INTENT_SEPARATOR.join(labels.intents[index] for index in choice.chosen)
    scores = reading.intents[: len(labels.intents)]
    ranked = np.argsort(-scores, kind="stable")[:top_k] if top_k else ()
    return Utterance(
        text,
        intent,
        tuple(slots),
        utterance.words,
        _rounded(choice.confidence),
        out_of_scope=means_out_of_scope(intent) or choice.top < calibration.threshold,
        ranking=tuple((labels.intents[i], _rounded(choice.probabilities[i])) for i in ranked)
        or None,
    )


def spans(
    utterance: Utterance, reading: Reading, trim: bool
) -> Iterator[tuple[int, int, int, float]]:
    """Each slot's start, end and type, and the log-probability of its least sure word's tag."""
    chosen = reading.tags[np.arange(len(reading.path)), reading.path].tolist()
    for first, last, kind in _runs(reading.path.tolist()):
        start, end = reading.words[first][0], reading.words[last][1]
        if trim:
            start, end = trim_punctuation(utterance.text, start, end)
        if start < end:
            yield start, end, kind, min(chosen[first : last + 1])


def _runs(path: list[int]) -> list[list[int]]:
    """The first word, last word and slot type of each span in a valid path."""
    runs = []
    for word, tag in enumerate(path):
        if tag % 2:
            runs.append([word, word, tag // 2])
        elif tag:
            runs[-1][1] = word
    return runs


def _rounded(probability: float) -> float:
    # Digits past these vary with the device and with a text's neighbours in its batch.
    return round(float(probability), 4)
