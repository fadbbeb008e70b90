"""From scores to a record. Dev scoring, `predict`, exports and the server decode here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.confidence.calibration import Calibration, rounded
from icsl_jax.data.bio import Span
from icsl_jax.data.labels import Labels
from icsl_jax.data.punctuation import is_punctuation, trim_invisible, trim_punctuation
from icsl_jax.data.record import (
    INTENT_SEPARATOR,
    Slot,
    Utterance,
    composed,
    means_out_of_scope,
    split_intents,
)
from icsl_jax.data.slot_priors import SlotPriors
from icsl_jax.data.synonyms import Synonyms
from icsl_jax.data.words import Splitting, joined_offsets
from icsl_jax.errors import UserError, suggest
from icsl_jax.inference.viterbi import Viterbi, best_valid_path, without_transitions
from icsl_jax.rejection.replies import reply_confidence
from icsl_jax.rejection.scope import in_scope_confidence


@dataclass(frozen=True)
class Options:
    """What a caller may ask of a prediction."""

    top_k: int = 0
    threshold: float | None = None
    """In place of the model's."""
    allowed: tuple[int, ...] | None = None
    """The intents to choose from."""

    @classmethod
    def checked(
        cls, labels: Labels, top_k: int, threshold: float | None, intents: Iterable[str] | None
    ) -> "Options":
        if top_k < 0:
            raise UserError(f"The number of top intents must be at least 0, not {top_k}.")
        check_threshold(threshold)
        return cls(top_k, threshold, None if intents is None else _allowed(intents, labels))


def check_threshold(threshold: object) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise UserError(f"The threshold must be a number from 0 to 1, not {threshold!r}.")


def _allowed(intents: Iterable[str], labels: Labels) -> tuple[int, ...]:
    """A class such as `a#b` is allowed by its name, or if both `a` and `b` are."""
    names = {composed(str(name)) for name in ([intents] if isinstance(intents, str) else intents)}
    if not labels.intents:
        raise UserError("The model has no intents, so none can be allowed.")
    if not names:
        raise UserError("The list of allowed intents is empty. Leave it out to allow all.")
    classes = labels.intent_sets
    named = {frozenset(split_intents(name)): name for name in sorted(names)}
    ids = tuple(index for each, index in classes.items() if each in named or each <= names)
    parts = {part for each, index in classes.items() if each <= names for part in each}
    for each, name in named.items():
        if each not in classes and name not in parts:
            shown = name[:100]
            raise UserError(f"The model has no intent {shown!r}. {suggest(shown, labels.intents)}")
    return ids


UNCALIBRATED, NO_OPTIONS = Calibration(), Options()


class NetworkOutput(NamedTuple):
    """What a network gives for one utterance, or the mean of what an ensemble's give."""

    words: list[Span]
    intents: Float[np.ndarray, " intents"]
    tags: Float[np.ndarray, "words tags"]
    """For each word alone, without transitions or priors."""
    novelty: float | None


@dataclass(frozen=True)
class LogProbs:
    """What the model makes of one utterance, as log-probabilities."""

    words: list[Span]
    intents: Float[np.ndarray, " intents"]
    tags: Float[np.ndarray, "words tags"]
    path: Int[np.ndarray, " words"]
    novelty: float | None = None
    """How unlike train the text is, if the model measures that."""

    @classmethod
    def of(
        cls,
        words: list[Span],
        intents: np.ndarray,
        tags: np.ndarray,
        crf: Viterbi | None,
        novelty: float | None = None,
        priors: SlotPriors | None = None,
    ) -> "LogProbs":
        if priors:
            tags = priors.given(intents, tags)
        path = crf.best_valid_path(tags) if crf else best_valid_path(tags)
        if priors and len(path) <= priors.longest_request:
            search = crf or without_transitions(tags.shape[1])
            path = search.with_repeats_penalised(tags, path, priors.repeat_penalties)
        return cls(words, intents, crf.log_marginals(tags) if crf else tags, path, novelty)


def decode(
    utterance: Utterance,
    log_probs: LogProbs | None,
    labels: Labels,
    splitting: Splitting | None,
    calibration: Calibration = UNCALIBRATED,
    synonyms: Synonyms | None = None,
    options: Options = NO_OPTIONS,
    punctuation_slots: frozenset[str] | None = None,
) -> Utterance:
    """The prediction for `utterance`. A blank one has no scores, no intent and no slots.

    Without the model's `splitting`, values are left as the tags have them.
    """
    text, top_k, slots = utterance.text, options.top_k, []
    found = spans(utterance, log_probs, labels, splitting, punctuation_slots) if log_probs else ()
    for start, end, kind, log_probability in found:
        confidence = rounded(calibration.of_slot(log_probability))
        slot = Slot.of_kind(kind, text, start, end, confidence=confidence)
        canonical = synonyms.canonical(slot.label, slot.value) if synonyms else None
        slots.append(replace(slot, canonical=canonical) if canonical else slot)
    if log_probs is None or not labels.intents:
        return Utterance(
            text,
            None,
            tuple(slots),
            utterance.words,
            out_of_scope=log_probs is None,
            ranking=() if top_k else None,
            extra=utterance.extra,
        )
    choice = labels.kind.choose(log_probs.intents, calibration.temperature, options.allowed)
    intent = INTENT_SEPARATOR.join(labels.intents[index] for index in choice.chosen)
    ranked = _ranked(log_probs.intents, options.allowed or range(len(labels.intents)), top_k)
    in_scope = in_scope_confidence(choice, log_probs.novelty, labels, calibration)
    if options.allowed is not None and log_probs.words:
        reply = reply_confidence(text, log_probs.words, log_probs.tags, labels, intent)
        in_scope = max(in_scope, rounded(reply))
    threshold = calibration.threshold if options.threshold is None else options.threshold
    return Utterance(
        text,
        intent,
        tuple(slots),
        utterance.words,
        rounded(choice.confidence),
        out_of_scope=means_out_of_scope(intent) or in_scope < threshold,
        ranking=tuple((labels.intents[i], rounded(choice.probabilities[i])) for i in ranked)
        or None,
        in_scope_confidence=in_scope,
        extra=utterance.extra,
    )


def _ranked(scores: Float[np.ndarray, " outputs"], ids: Sequence[int], top_k: int) -> list[int]:
    order = np.argsort(-scores[list(ids)], kind="stable")[:top_k] if top_k else ()
    return [ids[place] for place in order]


def spans(
    utterance: Utterance,
    log_probs: LogProbs,
    labels: Labels,
    splitting: Splitting | None,
    punctuation_slots: frozenset[str] | None,
) -> Iterator[tuple[int, int, str, float]]:
    """Each slot's start, end and type, and the log-probability of its least sure word's tag."""
    text, words = utterance.text, log_probs.words
    chosen = log_probs.tags[np.arange(len(words)), log_probs.path].tolist()
    found = [_Span(a, b, index, min(chosen[a : b + 1])) for a, b, index in runs(log_probs.path)]
    # Words that came with the text are not second-guessed.
    typed = splitting if utterance.words is None else None
    if typed and found and (joined := joined_offsets(text, words, typed)):
        found = _in_whole_words(found, [start in joined for start, _ in words])
    for first, last, index, log_probability in found:
        kind, start, end = labels.slots[index], words[first][0], words[last][1]
        if typed and typed.unit == "spaces":
            start, end = trim_punctuation(text, start, end)
        start, end = trim_invisible(text, start, end)
        takes_any = punctuation_slots is None or kind in punctuation_slots
        if start < end and (takes_any or not is_punctuation(text[start:end])):
            yield start, end, kind, log_probability


class _Span(NamedTuple):
    first: int
    last: int
    slot: int
    log_probability: float


def _in_whole_words(found: Sequence[_Span], continues: Sequence[bool]) -> list[_Span]:
    """Each span with the rest of `100k`. Those that then meet become one, of the surer's type."""
    whole: list[_Span] = []
    for first, last, slot, log_probability in found:
        reached = whole[-1].last if whole else -1
        while first > reached and continues[first]:
            first -= 1
        last = max(last, reached)
        while last + 1 < len(continues) and continues[last + 1]:
            last += 1
        if first <= reached:
            before = whole.pop()
            first, slot = (
                before.first,
                slot if log_probability > before.log_probability else before.slot,
            )
            log_probability = min(log_probability, before.log_probability)
        whole.append(_Span(first, last, slot, log_probability))
    return whole


def runs(path: Int[np.ndarray, " words"]) -> list[list[int]]:
    """The first word, last word and slot type of each span in a valid path."""
    runs = []
    for word, tag in enumerate(path.tolist()):
        if tag % 2:
            runs.append([word, word, tag // 2])
        elif tag:
            runs[-1][1] = word
    return runs
