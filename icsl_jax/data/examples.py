"""Tokenized sequences with their targets, in flat arrays."""

import logging
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from jaxtyping import Int

from icsl_jax.batch import NO_LABEL
from icsl_jax.bio import Span, tags_from_slots
from icsl_jax.data.alignment import Aligner, Window
from icsl_jax.labels import Labels
from icsl_jax.schema import Utterance

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Examples:
    """Sequences end to end. An utterance has one for each of its windows."""

    ids: Int[np.ndarray, " pieces"]
    tags: Int[np.ndarray, " pieces"]
    lengths: Int[np.ndarray, " sequences"]
    intents: Int[np.ndarray, " sequences"]

    @cached_property
    def offsets(self) -> Int[np.ndarray, " sequences+1"]:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @cached_property
    def tag_counts(self) -> Int[np.ndarray, " sequences"]:
        return np.add.reduceat(self.tags != NO_LABEL, self.offsets[:-1], dtype=np.int32)


def unlabelled_examples(windows: Sequence[Window]) -> Examples:
    ids = np.array([piece for window in windows for piece in window.ids], np.int32)
    lengths = np.array([len(window.ids) for window in windows], np.int32)
    return Examples(ids, np.full_like(ids, NO_LABEL), lengths, np.full_like(lengths, NO_LABEL))


def labelled_examples(
    utterances: Sequence[Utterance], aligner: Aligner, labels: Labels
) -> Examples:
    ids, tags, lengths, intents = (array("i") for _ in range(4))
    inexact = []
    for utterance in utterances:
        aligned = aligner.align(utterance)
        if not _on_word_boundaries(utterance, aligned.words):
            inexact.append(utterance.place)
        targets = iter(word_targets(utterance, aligned.words, labels))
        for window in aligned.windows:
            piece_tags = [NO_LABEL] * len(window.ids)
            for piece, tag in zip(
                window.first_pieces, islice(targets, len(window.first_pieces)), strict=True
            ):
                piece_tags[piece] = tag
            ids.extend(window.ids)
            tags.extend(piece_tags)
            intents.append(labels.intent_id(utterance))
            lengths.append(len(window.ids))
    if inexact:
        logger.warning(
            "Train lines with a slot that starts or ends inside a word: %d, such as %s. The "
            "whole word is learnt.",
            len(inexact),
            inexact[0],
        )
    return Examples(np.asarray(ids), np.asarray(tags), np.asarray(lengths), np.asarray(intents))


def word_targets(utterance: Utterance, words: Sequence[Span], labels: Labels) -> list[int]:
    """Each word's tag id, in valid BIO even where the data's own tags are not."""
    if utterance.slots is None:
        return [NO_LABEL] * len(words)
    slots = [
        replace(slot, opens_inside=False) if slot.opens_inside else slot for slot in utterance.slots
    ]
    return labels.tag_ids(tags_from_slots(words, slots))


def _on_word_boundaries(utterance: Utterance, words: Sequence[Span]) -> bool:
    edges = {edge for word in words for edge in word}
    return all(slot.start in edges and slot.end in edges for slot in utterance.slots or ())
