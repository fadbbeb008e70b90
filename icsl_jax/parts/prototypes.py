"""Prototypes: a cosine head starts at the mean of each intent's examples, name and description.

The model is then useful before its first step, which matters most when examples are few.
"""

import logging
from collections import Counter
from collections.abc import Iterable

import numpy as np
from jaxtyping import Int

from icsl_jax.method import (
    Settings,
    Start,
    Utterance,
    Vectors,
    centred,
    means_out_of_scope,
    phrases,
    requests_with_values,
    spelt_out,
    unit,
)

PART = "prototypes"
logger = logging.getLogger("icsl_jax.parts")
Intents = Int[np.ndarray, " n"]


def prepare(start: Start, config: Settings) -> Start:
    labels, keys = start.spec.labels, config.prototypes
    if labels.is_multi and start.prototypes is not None:
        start = start._replace(temperature=keys.multi_label_temperature)
    examples, owners = _some_of_each(start, keys.shots)
    if not examples:
        return start
    vectors = _of_examples(start, examples)
    sums = np.zeros((len(labels.intents), vectors.shape[1]))
    for vector, own in zip(vectors, owners, strict=True):
        sums[own] += vector

    means = unit(sums)
    for texts in _names_and_descriptions(start) if config.train.intent_names else ():
        if not (is_shown := sums[list(texts)].any(1)).any():
            continue
        indices, found = np.array(list(texts))[is_shown], _embed(start, texts.values())[is_shown]
        # Code names, such as "amber falcon", are as near to any intent as to their own.
        if np.median(_ranks(found, indices, means)) <= keys.name_rank * (len(means) - 1):
            sums[indices] += found
            new = [Utterance(texts[index], labels.intents[index]) for index in indices.tolist()]
            start = start._replace(train=[*start.train, *new])
    if config.train.intent_names:
        added = len(start.train) - len(start.data.train)
        logger.info("%d of the intents' names and descriptions serve as examples.", added)

    if start.prototypes is None:
        return start
    if not labels.is_multi:
        # This assumes requests with train's mix of intents. Where one is most, it is too unsure.
        accuracy = _left_out_accuracy(vectors, np.ravel(owners), sums)
        start = start._replace(temperature=keys.temperature / accuracy if accuracy else 1.0)
    return start.with_prototypes(sums * start.is_new[:, None], keys.length)


def _embed(start: Start, texts: Iterable[str | Utterance]) -> Vectors:
    """A multi-label example has other intents too, so what all have in common is taken off."""
    vectors = start.embed(texts)
    return centred(vectors) if start.spec.labels.is_multi else vectors


def _of_examples(start: Start, examples: list[Utterance]) -> Vectors:
    """Requests are more like each other than like names, so they would draw others' requests."""
    if not (lacking := start.data.lacking_intents()):
        return _embed(start, examples)
    if start.spec.labels.is_multi:
        return _embed(start, [*examples, *map(spelt_out, lacking)])[: len(examples)]
    return start.embed(examples) - start.embed(requests_with_values()[::8]).mean(0)


def _some_of_each(start: Start, shots: int) -> tuple[list[Utterance], list[list[int]]]:
    """Examples with their intents, until each intent has enough. More would only take longer."""
    labels, train, seen, chosen = start.spec.labels, start.data.train, Counter[int](), {}
    for index in np.random.default_rng(0).permutation(len(train)).tolist():
        own = [each for each in labels.intent_ids(train[index]) if each < len(labels.intents)]
        if any(seen[each] < shots for each in own):
            chosen[index] = own
            seen.update(own)
    return [train[index] for index in sorted(chosen)], [chosen[index] for index in sorted(chosen)]


def _names_and_descriptions(start: Start) -> tuple[dict[int, str], dict[int, str]]:
    intents, listed = start.spec.labels.intents, start.data.descriptions.intents
    return phrases(intents), {
        index: listed[name].text
        for index, name in enumerate(intents)
        if name in listed and listed[name].text and not means_out_of_scope(name)
    }


def _ranks(texts: Vectors, owners: Intents, means: Vectors) -> Intents:
    """How many intents each text is nearer to than to its own."""
    cosines = texts @ means.T
    return (cosines > cosines[np.arange(len(texts)), owners, None]).sum(1)


def _left_out_accuracy(examples: Vectors, intents: Intents, sums: Vectors) -> float:
    """Of prototypes that leave out the example which they judge. It is 0 if none can be judged."""
    if not (has_peer := np.bincount(intents)[intents] > 1).any():
        return 0.0
    means, own, rivals = unit(sums), (examples * unit(sums[intents] - examples)).sum(1), []
    for block in np.array_split(np.arange(len(intents)), 1 + len(intents) // 256):  # For memory.
        is_other = intents[block, None] != np.arange(len(means))
        rivals += np.where(is_other, examples[block] @ means.T, -1).max(1).tolist()
    is_right = (own >= rivals)[has_peer]
    return float((is_right.sum() + 1) / (len(is_right) + 2))  # Laplace's rule.
