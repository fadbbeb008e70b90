"""Tokenized sequences with their targets, in flat arrays."""

import logging
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Float, Int

from icsl_jax.data.alignment import Aligner, SpecialIds, Window
from icsl_jax.data.bio import Span, tags_from_slots
from icsl_jax.data.features import Features
from icsl_jax.data.labels import NO_LABEL, Labels
from icsl_jax.data.record import Utterance
from icsl_jax.data.words import Splitting, inside_words, split_words

logger = logging.getLogger(__name__)
SPELT_BYTES = 20
"""How much of each word the character CNN of `intent_gating` reads."""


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
    word_lengths: Int[np.ndarray, " words"] | None = None
    """In tokens."""

    @cached_property
    def offsets(self) -> Int[np.ndarray, " sequences+1"]:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @cached_property
    def tag_counts(self) -> Int[np.ndarray, " sequences"]:
        return np.add.reduceat(self.tags != NO_LABEL, self.offsets[:-1], dtype=np.int32)


def labelled_examples(
    utterances: Sequence[Utterance], aligner: Aligner, labels: Labels, warns: bool = True
) -> Examples:
    tags, intents, inexact, intent_sets = array("i"), array("i"), [], []
    word_lengths = array("i")

    def windows() -> Iterator[Window]:
        for utterance in utterances:
            aligned, intent_ids = aligner.align(utterance), labels.intent_ids(utterance)
            if warns and inside_words(utterance, aligned.words):
                inexact.append(utterance.place)
            tags.extend(word_targets(utterance, aligned.words, labels))
            for window in aligned.windows:
                edges = pairwise([*window.first_pieces, window.end_of_words])
                word_lengths.extend([end - first for first, end in edges])
                intents.append(intent_ids[0] if intent_ids else NO_LABEL)
                if labels.is_multi:
                    intent_sets.append(intent_ids)
                yield window

    examples = unlabelled_examples(windows())
    examples.tags[examples.is_word], examples.intents[:] = tags, intents
    examples = replace(examples, word_lengths=np.asarray(word_lengths))
    if inexact:
        logger.warning(
            "Train lines with a slot that starts or ends inside a word: %d, such as %s. The "
            "whole word is learnt.",
            len(set(inexact)),
            inexact[0],
        )
    if not labels.is_multi:
        return examples
    multi_hot = np.zeros((len(intents), max(1, len(labels.intent_outputs))), np.float16)
    for row, members in zip(multi_hot, intent_sets, strict=True):
        row[members] = 1
    return replace(examples, soft_intents=multi_hot)


def with_masked_values(examples: Examples, share: float, special: SpecialIds) -> Examples:
    """With this share of the words in slots hidden, so that their context must say what they are.

    The draw is the same for every seed, as that of swapped copies is.
    """
    if not share:
        return examples
    is_hidden = (np.random.default_rng(0).random(len(examples.ids)) < share) & (examples.tags > 0)
    assert examples.word_lengths is not None
    lengths = examples.word_lengths[is_hidden[examples.is_word]]
    for first, length in zip(np.flatnonzero(is_hidden), lengths, strict=True):
        is_hidden[first : first + length] = True
    spellings = None if examples.spellings is None else examples.spellings * ~is_hidden[:, None]
    ids = examples.ids.copy()
    ids[is_hidden] = special.unknown if special.mask is None else special.mask
    return replace(examples, ids=ids, spellings=spellings)


def unlabelled_examples(windows: Iterable[Window]) -> Examples:
    ids, firsts, lengths, spellings, features = array("i"), array("q"), array("i"), [], []
    for window in windows:
        firsts.extend([len(ids) + first for first in window.first_pieces])
        ids.extend(window.ids)
        lengths.append(len(window.ids))
        spellings += window.spellings or []
        if window.features:
            features.append(window.features)
    is_word = np.zeros(len(ids), bool)
    is_word[np.asarray(firsts)] = True
    no_tags, no_intents = (np.full(len(each), NO_LABEL, np.int32) for each in (ids, lengths))
    return Examples(
        *(np.asarray(ids), no_tags, np.asarray(lengths), no_intents),
        spellings=_spelling_array(spellings),
        is_word=is_word,
        features=_feature_arrays(features, is_word) if features else None,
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


def tag_paths(
    utterances: Sequence[Utterance], splitting: Splitting, labels: Labels
) -> Iterator[list[int]]:
    """The tag ids of each utterance whose slots are known."""
    paths = (word_targets(u, split_words(u, splitting), labels) for u in utterances)
    return (path for path in paths if NO_LABEL not in path)
