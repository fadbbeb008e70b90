"""Tokenized sequences with their targets, in flat arrays."""

import logging
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from icsl_jax.data.alignment import Aligned, Aligner, Window
from icsl_jax.data.bio import Span, tags_from_slots
from icsl_jax.data.features import Features
from icsl_jax.data.labels import NO_LABEL, Labels
from icsl_jax.data.record import Utterance
from icsl_jax.data.words import inside_words

logger = logging.getLogger(__name__)
SPELT_BYTES = 20
"""How much of each word the character CNN of `intent_gating` reads."""


class Example(NamedTuple):
    """An utterance of train with its targets, as the hook `annotate` gets and changes it."""

    utterance: Utterance
    intents: Sequence[int]
    """The outputs of the intent head that are true, or none if its intent is not known."""
    tags: Sequence[int]
    """For each word."""
    weight: float = 1.0
    soft_intents: Float[np.ndarray, " intents"] | None = None
    soft_tags: Float[np.ndarray, "words tags"] | None = None
    masked: Collection[int] = ()
    """The words that the encoder is not to see."""


@dataclass(frozen=True)
class Examples:
    """Sequences end to end. An utterance has one for each of its windows."""

    ids: Int[np.ndarray, " tokens"]
    tags: Int[np.ndarray, " tokens"]
    lengths: Int[np.ndarray, " sequences"]
    intents: Int[np.ndarray, " sequences"]
    soft_tags: Float[np.ndarray, "tokens tags"] | None = None
    soft_intents: Float[np.ndarray, "sequences intents"] | None = None
    spellings: Int[np.ndarray, "tokens bytes"] | None = None
    is_word: Bool[np.ndarray, " tokens"] | None = None
    features: Features | None = None
    """A method's. Those of words have a row for every token."""
    is_context: Bool[np.ndarray, " tokens"] | None = None
    weights: Float[np.ndarray, " sequences"] | None = None
    window_counts: Int[np.ndarray, " utterances"] | None = None

    @cached_property
    def offsets(self) -> Int[np.ndarray, " sequences+1"]:
        return np.concatenate([[0], self.lengths.cumsum()])

    @cached_property
    def tag_counts(self) -> Int[np.ndarray, " sequences"]:
        return np.add.reduceat(self.tags != NO_LABEL, self.offsets[:-1], dtype=np.int32)


def labelled_examples(
    utterances: Sequence[Utterance],
    aligner: Aligner,
    labels: Labels,
    warns: bool = True,
    annotate: Callable[[list[Example]], list[Example]] | None = None,
) -> Examples:
    examples, inexact, counts = list[Example](), list[str](), array("i")

    def aligned() -> Iterator[Aligned]:
        for utterance in utterances:
            each = aligner.align(utterance)
            if warns and inside_words(utterance, each.words):
                inexact.append(utterance.place)
            tags = word_targets(utterance, each.words, labels)
            examples.append(Example(utterance, labels.intent_ids(utterance), tags))
            counts.append(len(each.windows))
            yield each

    windows: Iterable[Window] = (window for each in aligned() for window in each.windows)
    if annotate:
        windows = list(windows)
        examples = annotate(examples)
        windows = _masked(windows, examples, aligner)
    flat = unlabelled_examples(windows)
    if inexact:
        logger.warning(
            "Train lines with a slot that starts or ends inside a word: %d, such as %s. The "
            "whole word is learnt.",
            len(set(inexact)),
            inexact[0],
        )
    return _with_targets(replace(flat, window_counts=np.asarray(counts)), examples, labels)


def _masked(
    windows: Iterable[Window], examples: Sequence[Example], aligner: Aligner
) -> Iterator[Window]:
    """Each token of a masked word becomes a mask, in the window that answers for that word."""
    special = aligner.special_ids
    mask = special.unknown or 0 if special.mask is None else special.mask
    is_masked = (word in each.masked for each in examples for word in range(len(each.tags)))
    for window in windows:
        for first, end in pairwise([*window.first_pieces, window.end_of_words]):
            if next(is_masked):
                window.ids[first:end] = [mask] * (end - first)
                if window.spellings:
                    window.spellings[first] = b""
        yield window


def _with_targets(flat: Examples, examples: Sequence[Example], labels: Labels) -> Examples:
    """Weights and soft targets get arrays only if some example has them."""
    assert flat.window_counts is not None
    is_word = np.asarray(flat.is_word)
    by_window = partial(np.repeat, repeats=flat.window_counts, axis=0)
    flat.tags[is_word] = [tag for each in examples for tag in each.tags]
    flat.intents[:] = by_window([next(iter(each.intents), NO_LABEL) for each in examples])
    if any(each.weight != 1 for each in examples):
        flat = replace(flat, weights=by_window(np.array([e.weight for e in examples], np.float32)))
    if labels.is_multi or any(each.soft_intents is not None for each in examples):
        intents = np.zeros((len(examples), max(1, len(labels.intent_outputs))), np.float16)
        for row, each in zip(intents, examples, strict=True):
            row[list(each.intents)] = 1
            if len(each.intents) and each.soft_intents is not None:
                row[:] = each.soft_intents
        flat = replace(flat, soft_intents=by_window(intents))
    if any(each.soft_tags is not None for each in examples):
        tags = (flat.tags[:, None] == np.arange(len(labels.tags))).astype(np.float16)
        ends = np.cumsum([len(each.tags) for each in examples])
        for words, each in zip(np.split(np.flatnonzero(is_word), ends), examples):  # noqa: B905
            if each.soft_tags is not None:
                tags[words] = each.soft_tags * (flat.tags[words, None] != NO_LABEL)
        flat = replace(flat, soft_tags=tags)
    return flat


def unlabelled_examples(windows: Iterable[Window]) -> Examples:
    ids, firsts, lengths, spellings, features = array("i"), array("q"), array("i"), [], []
    is_context = bytearray()
    for window in windows:
        firsts.extend([len(ids) + first for first in window.first_pieces])
        ids.extend(window.ids)
        lengths.append(len(window.ids))
        spellings += window.spellings or []
        if window.features:
            features.append(window.features)
        if window.context is not None:
            is_context += bytes(len(window.ids) - window.context) + b"\1" * window.context
    is_word = np.zeros(len(ids), bool)
    is_word[np.asarray(firsts)] = True
    no_tags, no_intents = (np.full(len(each), NO_LABEL, np.int32) for each in (ids, lengths))
    return Examples(
        *(np.asarray(ids), no_tags, np.asarray(lengths), no_intents),
        spellings=_spelling_array(spellings),
        is_word=is_word,
        features=_feature_arrays(features, is_word) if features else None,
        is_context=np.frombuffer(is_context, bool) if is_context else None,
    )


def _feature_arrays(by_window: Sequence[Features], is_word: np.ndarray) -> Features:
    first, found = by_window[0], Features({}, {})
    for name in first.of_utterance:
        found.of_utterance[name] = np.stack([each.of_utterance[name] for each in by_window])
    for name, like in first.of_words.items():
        found.of_words[name] = by_token = np.zeros((len(is_word), *like.shape[1:]), like.dtype)
        by_token[is_word] = np.concatenate([each.of_words[name] for each in by_window])
    return found


def word_targets(utterance: Utterance, words: Sequence[Span], labels: Labels) -> list[int]:
    """Each word's tag id, in valid BIO even where the data's own tags are not."""
    if utterance.slots is None:
        return [NO_LABEL] * len(words)
    slots = [
        replace(slot, opens_inside=False) if slot.opens_inside else slot for slot in utterance.slots
    ]
    return labels.tag_ids(tags_from_slots(words, slots))


def _spelling_array(spellings: list[bytes]) -> Int[np.ndarray, "tokens bytes"] | None:
    if not spellings:
        return None
    return np.array(spellings, f"S{SPELT_BYTES}").view(np.uint8).reshape(-1, SPELT_BYTES)
