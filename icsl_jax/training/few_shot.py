"""What the untrained encoder makes of few examples: a start for the head, and calibration."""

import logging
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from jaxtyping import Bool, Float, Int

from icsl_jax.confidence.calibrate import (
    FEWEST_EXAMPLES,
    LeftOut,
    left_out_distances,
    left_out_temperature,
)
from icsl_jax.data.labels import phrases
from icsl_jax.data.near_copies import near_copy_groups
from icsl_jax.data.record import Utterance
from icsl_jax.inference.embedding import (
    embed,
    harmless_shifts,
    in_scope,
    only_in_scope,
    representatives,
    translated_features,
)
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.model.joint import JointModel
from icsl_jax.model.spec import (
    INTENT_VECTORS,
    ModelSpec,
    Params,
)
from icsl_jax.training import hosts
from icsl_jax.training.resolve import ResolvedConfig

logger = logging.getLogger(__name__)
NAME_WEIGHT = 2.0
"""In an intent's mean, its name counts as this many examples."""
LENGTH = 5.0
"""Of the head's vectors. The cosine ignores it, but longer ones turn more slowly under Adam."""
_BLOCK = 256
Rows = Float[np.ndarray, "n pooled"]


@dataclass(frozen=True)
class FewShot:
    names: list[Utterance] = field(default_factory=list)
    """The intents' names that are to be training examples."""
    estimates: LeftOut = field(default_factory=LeftOut)


def few_shot_init(
    config: ResolvedConfig,
    spec: ModelSpec,
    model: JointModel,
    params: Params,
    warm_start: ModelSpec | None,
) -> tuple[Params, FewShot]:
    """Start the cosine head at the intents' means, as the untrained encoder sees them."""
    labels, has_cosine = spec.labels, INTENT_VECTORS in params
    splits, wants_names = config.splits, config.settings.train.intent_names
    lacks_dev = len(only_in_scope(splits.dev)) < FEWEST_EXAMPLES
    is_needed = has_cosine or wants_names or lacks_dev
    if not is_needed or not (examples := representatives(splits.train, labels)):
        return params, FewShot()
    named = phrases(labels.intents) if wants_names else {}
    names = [Utterance(text, labels.intents[index]) for index, text in named.items()]
    # One host's rounding, so that all start from the same weights and keep the same names.
    runner = JaxRunner(model, params)
    features, pooled = hosts.from_lead(embed([*examples, *names], spec, runner))
    distances = None
    if lacks_dev and (inside := only_in_scope(examples)):
        copies, shifts = np.arange(len(inside)), []
        if config.origin["scope_rule"] == "background":
            copies = near_copy_groups(inside)
            shifts = harmless_shifts(inside, translated_features(spec, runner), spec, runner)
        by_intent = in_scope(examples, features[: len(examples)], labels)
        distances = left_out_distances(*by_intent, copies, shifts)

    of_examples, of_names = np.split(_unit(pooled), [len(examples)])
    intents = np.array([labels.intent_ids(example)[0] for example in examples])
    sums = np.zeros((len(labels.intents), pooled.shape[1]))
    np.add.at(sums, intents, of_examples)
    owners = np.array(list(named), int)
    is_apt = describes_its_examples(of_names, owners, _unit(sums))
    sums[owners[is_apt]] += NAME_WEIGHT * of_names[is_apt]
    names = list(compress(names, is_apt))
    if wants_names:
        logger.info("%d of the %d intents' names serve as examples.", len(names), len(sums))
    if not has_cosine:
        return params, FewShot(names, LeftOut(distances=distances))

    is_new = sums.any(axis=1)
    if warm_start and warm_start.network.intent_head == "cosine":
        is_new &= ~np.isin(labels.intents, warm_start.labels.intents)
    start = np.where(is_new, LENGTH * _unit(sums).T, params[INTENT_VECTORS]).astype(np.float32)
    temperature = left_out_temperature(_left_out_guesses(of_examples, intents, sums), intents)
    return params | {INTENT_VECTORS: start}, FewShot(names, LeftOut(temperature, distances))


def _left_out_guesses(
    examples: Rows, intents: Int[np.ndarray, " n"], sums: Rows
) -> Int[np.ndarray, " n"]:
    """The intent whose mean is nearest to each example. That of its own intent leaves it out."""
    means, guesses = _unit(sums), []
    for start in range(0, len(examples), _BLOCK):
        block, own = examples[start : start + _BLOCK], intents[start : start + _BLOCK]
        cosines = block @ means.T
        cosines[np.arange(len(block)), own] = (block * _unit(sums[own] - block)).sum(1)
        guesses.append(cosines.argmax(1))
    return np.concatenate(guesses)


def describes_its_examples(
    names: Rows, owners: Int[np.ndarray, " n"], means: Rows
) -> Bool[np.ndarray, " n"]:
    """Whether each name is nearer to its own intent than to nine in ten of the others.

    A code passes that by luck, so none is trusted unless most do.
    """
    cosines = names @ means.T
    nearer = (cosines > cosines[np.arange(len(names)), owners, None]).sum(1)
    is_apt: np.ndarray = nearer <= 0.1 * len(means)
    return is_apt & (2 * is_apt.sum() > len(names))


def _unit(rows: Rows) -> Rows:
    scaled: Rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
    return scaled
