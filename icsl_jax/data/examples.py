"""Tokenized sequences with their targets, in flat arrays."""

import logging
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.data.alignment import Aligner, Window
from icsl_jax.data.bio import Span, tags_from_slots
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

    @cached_property
    def offsets(self) -> Int[np.ndarray, " sequences+1"]:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @cached_property
    def tag_counts(self) -> Int[np.ndarray, " sequences"]:
        return np.add.reduceat(self.tags != NO_LABEL, self.offsets[:-1], dtype=np.int32)


def labelled_examples(
    utterances: Sequence[Utterance], aligner: Aligner, labels: Labels
) -> Examples:
    ids, tags, lengths, intents = (array("i") for _ in range(4))
    inexact, intent_sets = [], []
    spellings: list[bytes] = []
    for utterance in utterances:
        aligned = aligner.align(utterance)
        if inside_words(utterance, aligned.words):
            inexact.append(utterance.place)
        intent_ids = labels.intent_ids(utterance)
        targets = iter(word_targets(utterance, aligned.words, labels))
        for window in aligned.windows:
            token_tags = [NO_LABEL] * len(window.ids)
            for token in window.first_pieces:
                token_tags[token] = next(targets)
            ids.extend(window.ids)
            tags.extend(token_tags)
            intents.append(intent_ids[0] if intent_ids else NO_LABEL)
            if labels.is_multi:
                intent_sets.append(intent_ids)
            spellings += window.spellings or ()
            lengths.append(len(window.ids))
    if inexact:
        logger.warning(
            "Train lines with a slot that starts or ends inside a word: %d, such as %s. The "
            "whole word is learnt.",
            len(set(inexact)),
            inexact[0],
        )
    multi_hot = None
    if labels.is_multi:
        multi_hot = np.zeros((len(intents), max(1, len(labels.intent_outputs))), np.float16)
        for row, members in zip(multi_hot, intent_sets, strict=True):
            row[members] = 1
    flat = (np.asarray(each) for each in (ids, tags, lengths, intents))
    return Examples(*flat, soft_intents=multi_hot, spellings=_spelling_array(spellings))  # type: ignore[misc]


def unlabelled_examples(windows: Sequence[Window]) -> Examples:
    ids = np.array([token for window in windows for token in window.ids], np.int32)
    lengths = np.array([len(window.ids) for window in windows], np.int32)
    spellings = _spelling_array([word for window in windows for word in window.spellings or ()])
    no_tags, no_intents = np.full_like(ids, NO_LABEL), np.full_like(lengths, NO_LABEL)
    return Examples(ids, no_tags, lengths, no_intents, spellings=spellings)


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
