"""What the network makes of train's lines, as vectors."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.confidence.scope import Features
from icsl_jax.data.labels import Labels
from icsl_jax.data.record import Utterance, means_out_of_scope
from icsl_jax.data.splits import sample
from icsl_jax.inference.batching import chunks
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.model.spec import ModelSpec

ENOUGH_LINES, FEWEST_SHOTS = 3_000, 10
"""For each intent's mean and for a covariance. More would only take longer."""


class Vectors(NamedTuple):
    features: Features
    pooled: Float[np.ndarray, "lines pooled"]
    """What the intent head reads."""


def representatives(train: Sequence[Utterance], labels: Labels) -> list[Utterance]:
    """The lines that have a known intent, or as many of each intent's as are needed."""
    labelled = [utterance for utterance in train if labels.intent_ids(utterance)]
    intents = max(1, len({frozenset(utterance.intents) for utterance in labelled}))
    shots = len(train) if len(train) <= ENOUGH_LINES else ENOUGH_LINES // intents
    return sample(labelled, max(FEWEST_SHOTS, shots), 1.0, seed=0)


def count_in_scope(lines: Sequence[Utterance]) -> int:
    return sum(
        bool(u.intent and u.text.strip()) and not means_out_of_scope(u.intent) for u in lines
    )


def in_scope(
    lines: Sequence[Utterance], features: Features, labels: Labels
) -> tuple[Features, Int[np.ndarray, " lines"]]:
    """The features of the lines that are in scope, and a number for each one's set of intents."""
    numbers: dict[frozenset[int], int] = {}
    is_inside = np.array([not means_out_of_scope(line.intent) for line in lines])
    sets = (frozenset(labels.intent_ids(line)) for line in compress(lines, is_inside))
    return features[is_inside], np.array([numbers.setdefault(s, len(numbers)) for s in sets], int)


def embed(utterances: Sequence[Utterance], spec: ModelSpec, runner: JaxRunner) -> Vectors:
    """None of them may be blank."""
    found = [
        each[2:]
        for chunk in chunks(utterances, spec, runner)
        for each in chunk.by_utterance(runner(chunk.packed.batches(), pooled=True))
        if each
    ]
    return Vectors(*(np.array(each, np.float64) for each in zip(*found, strict=True)))
