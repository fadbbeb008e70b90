"""A first vector for each intent, from those of its examples, its name and its description."""

from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np
from jaxtyping import Bool, Float, Int

from icsl_jax.data.label_words import LabelWords

NAME_WEIGHT = 2.0
"""In an intent's mean, its name counts as this many examples, and so does its description."""
EXAMPLES_WEIGHT, HALF_WEIGHT_AT = 2.0, 3
"""In sets, the weight of many examples against a name's, and how many have half of that."""
_BLOCK = 256
Rows = Float[np.ndarray, "n pooled"]
"""Of length 1, or else sums of such."""


def for_one_intent(
    count: int,
    examples: Rows,
    owners: Sequence[Sequence[int]],
    words: LabelWords,
    of_words: Sequence[Rows],
    lacking: Collection[int],
) -> tuple[Rows, LabelWords]:
    """Each intent's sum, and those of its words that went into it."""
    sums = np.zeros((count, examples.shape[1]))
    np.add.at(sums, np.array([ids[0] for ids in owners], int), examples)
    means, kept = unit(sums), []
    for texts, rows in zip(words, of_words, strict=True):
        indices = np.array(list(texts), int)
        is_apt = np.isin(indices, list(lacking))
        is_apt[~is_apt] = describes_its_examples(rows[~is_apt], indices[~is_apt], means)
        sums[indices[is_apt]] += NAME_WEIGHT * rows[is_apt]
        kept.append(dict(compress(texts.items(), is_apt)))
    return sums, LabelWords(*kept)


def for_sets(
    count: int,
    examples: Rows,
    owners: Sequence[Sequence[int]],
    words: LabelWords,
    of_words: Sequence[Rows],
    lacking: Collection[int],
) -> tuple[Rows, LabelWords]:
    """The same. Each part is less the mean of its kind, so what is left is the intent's own."""
    sums, shots = np.zeros((count, examples.shape[1])), np.zeros(count)
    for row, ids in zip(_centred(examples), owners, strict=True):
        intents = [index for index in ids if index < count]
        sums[intents] += row
        shots[intents] += 1
    means, kept = unit(sums), []
    sums *= EXAMPLES_WEIGHT / (shots[:, None] + HALF_WEIGHT_AT)
    for texts, rows in zip(words, map(_centred, of_words), strict=True):
        indices = np.array(list(texts), int)
        is_apt = np.isin(indices, list(lacking))
        # An example is of several intents, so one name's rank says little. Codes rank at chance.
        ranks = _ranks(rows[~is_apt], indices[~is_apt], means)
        is_apt |= len(ranks) > 0 and np.median(ranks) <= 0.25 * count
        sums[indices[is_apt]] += unit(rows[is_apt])
        kept.append(dict(compress(texts.items(), is_apt)))
    return sums, LabelWords(*kept)


def describes_its_examples(
    names: Rows, owners: Int[np.ndarray, " n"], means: Rows
) -> Bool[np.ndarray, " n"]:
    """Whether each name is nearer to its own intent than to nine in ten of the others.

    A code passes that by luck, so none is trusted unless most do.
    """
    is_apt: np.ndarray = _ranks(names, owners, means) <= 0.1 * len(means)
    return is_apt & (2 * is_apt.sum() > len(names))


def _ranks(names: Rows, owners: Int[np.ndarray, " n"], means: Rows) -> Int[np.ndarray, " n"]:
    """How many intents each name is nearer to than to its own."""
    cosines = names @ means.T
    return (cosines > cosines[np.arange(len(names)), owners, None]).sum(1)


def left_out_guesses(
    examples: Rows, intents: Int[np.ndarray, " n"], sums: Rows
) -> Int[np.ndarray, " n"]:
    """The intent whose mean is nearest to each example. That of its own intent leaves it out."""
    means, guesses = unit(sums), []
    for start in range(0, len(examples), _BLOCK):
        block, own = examples[start : start + _BLOCK], intents[start : start + _BLOCK]
        cosines = block @ means.T
        cosines[np.arange(len(block)), own] = (block * unit(sums[own] - block)).sum(1)
        guesses.append(cosines.argmax(1))
    return np.concatenate(guesses)


def _centred(rows: Rows) -> Rows:
    return rows - rows.mean(0) if len(rows) > 1 else rows


def unit(rows: Rows) -> Rows:
    scaled: Rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
    return scaled
