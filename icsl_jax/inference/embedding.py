"""A model's vectors for training examples and for the built-in texts, as a scope is fitted on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, cycle
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.confidence.scope import Features, Shifts
from icsl_jax.data import background
from icsl_jax.data.labels import Labels
from icsl_jax.data.record import Utterance, means_out_of_scope
from icsl_jax.data.splits import sample
from icsl_jax.inference.batching import chunks
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.model.spec import ModelSpec

ENOUGH_EXAMPLES, FEWEST_SHOTS = 3_000, 10
"""For each intent's mean and for a covariance. More would only take longer."""
_ENOUGH_IF_SLOW, _PLENTY_OF_SHOTS = 1_000, 45
"""A slow encoder reads fewer, but only of intents that have plenty."""
RARE_EMOJI = "🦩"
_ENDINGS, _RETYPED = ("!", "?", ".", "...", f" {RARE_EMOJI}"), 60


class Vectors(NamedTuple):
    features: Features
    pooled: Float[np.ndarray, "examples pooled"]
    """What the intent head reads."""


def embed(utterances: Sequence[Utterance], spec: ModelSpec, runner: JaxRunner) -> Vectors:
    """None of them may be blank."""
    found = [
        each[2:]
        for chunk in chunks(utterances, spec, runner)
        for each in chunk.by_utterance(runner(chunk.packed.batches(), pooled=True))
        if each
    ]
    return Vectors(*(np.array(each, np.float64) for each in zip(*found, strict=True)))


def features_of(texts: Iterable[str], spec: ModelSpec, runner: JaxRunner) -> Features:
    return embed([Utterance(text) for text in texts], spec, runner).features


def translated_features(spec: ModelSpec, runner: JaxRunner) -> list[Features]:
    """For a multilingual encoder: those of each built-in request, in each of its languages."""
    if not spec.network.architecture.is_multilingual:
        return []
    rows = background.translations()
    return np.split(features_of((text for row in rows for text in row), spec, runner), len(rows))


def harmless_shifts(
    examples: Sequence[Utterance],
    translated: Sequence[Features],
    spec: ModelSpec,
    runner: JaxRunner,
) -> list[Shifts]:
    """How features move when a request stays the same: retyped, or in another language."""
    # The shortest move most, and cost least.
    texts = sorted({u.text for u in examples}, key=lambda text: (len(text), text))
    texts = texts[: len(texts) // 2 + 1 : 1 + len(texts) // (2 * _RETYPED)]
    # Train's emoji read as words, which would make a text that they only adorn another request.
    emoji = [f" {symbol}" for symbol in spec.aligner.symbol_names or ()]
    retyped = [text + end for ends in (_ENDINGS, emoji) for text, end in zip(texts, cycle(ends))]
    before, after = np.split(features_of([*texts, *retyped], spec, runner), [len(texts)])
    shifts = [(after - np.resize(before, after.shape))[:, :-1]]
    if translated:
        shifts.append(np.vstack([(row[1:] - row[0])[:, :-1] for row in translated]))
    return shifts


def representatives(
    train: Sequence[Utterance], labels: Labels, is_slow: bool = False
) -> list[Utterance]:
    """The examples that have a known intent, or as many of each intent's as are needed."""
    labelled = [utterance for utterance in train if labels.intent_ids(utterance)]
    intents = max(1, len({frozenset(utterance.intents) for utterance in labelled}))
    shots = len(train) if len(train) <= ENOUGH_EXAMPLES else ENOUGH_EXAMPLES // intents
    if is_slow and len(train) > _ENOUGH_IF_SLOW:
        shots = min(shots, max(_PLENTY_OF_SHOTS, _ENOUGH_IF_SLOW // intents))
    return sample(labelled, max(FEWEST_SHOTS, shots), 1.0, seed=0)


def only_in_scope(examples: Sequence[Utterance]) -> list[Utterance]:
    known = (u for u in examples if u.intent is not None and u.text.strip())
    return [u for u in known if not means_out_of_scope(u.intent)]


def in_scope(
    examples: Sequence[Utterance], features: Features, labels: Labels
) -> tuple[Features, Int[np.ndarray, " examples"]]:
    """The features of those that are in scope, and a number for each one's set of intents.

    Where sets are weighed, hardly two examples may share one, so each goes by its rarest intent.
    """
    is_inside = np.array([not means_out_of_scope(example.intent) for example in examples])
    sets = [frozenset(labels.intent_ids(example)) for example in compress(examples, is_inside)]
    if labels.weighs_intents:
        counts = Counter(index for each in sets for index in each if index < len(labels.intents))
        rarest_first = (sorted(each & counts.keys(), key=lambda i: (counts[i], i)) for each in sets)
        sets = [frozenset(each[:1]) for each in rarest_first]
    numbers: dict[frozenset[int], int] = {}
    return features[is_inside], np.array([numbers.setdefault(s, len(numbers)) for s in sets], int)
