"""What the encoder makes of train before it has learnt from it. docs/few_examples.md says why."""

import logging
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from jaxtyping import Bool, Float, Int

from icsl_jax.confidence import calibrate
from icsl_jax.confidence.calibrate import FEWEST_LINES
from icsl_jax.data.labels import phrases
from icsl_jax.data.record import Utterance
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.model.joint import JointModel
from icsl_jax.model.spec import INTENT_VECTORS, ModelSpec, Params
from icsl_jax.training import hosts
from icsl_jax.training.embedding import count_in_scope, embed, in_scope, representatives
from icsl_jax.training.inputs import Inputs

logger = logging.getLogger(__name__)
NAME_WEIGHT = 2.0
"""In an intent's mean, its name counts as this many lines."""
LENGTH = 5.0
"""Of the head's vectors. The cosine ignores it, but longer ones turn more slowly under Adam."""
Rows = Float[np.ndarray, "n pooled"]


@dataclass(frozen=True)
class Preview:
    names: list[Utterance] = field(default_factory=list)
    """The intents' names that are to be training lines."""
    temperature: float = 1.0
    distances: tuple[float, float] | None = None
    """The median and deviation that lines in scope will have, where dev is too small to tell."""


def look_ahead(
    inputs: Inputs, spec: ModelSpec, model: JointModel, params: Params, earlier: ModelSpec | None
) -> tuple[Params, Preview]:
    """`params` with the cosine head at its start, and what else the run needs to know."""
    labels, has_cosine = spec.labels, INTENT_VECTORS in params
    wants_names = inputs.settings.train.intent_names
    lacks_dev = count_in_scope(inputs.splits.dev) < FEWEST_LINES and not inputs.as_first_release
    is_needed = has_cosine or wants_names or lacks_dev
    if not is_needed or not (lines := representatives(inputs.splits.train, labels)):
        return params, Preview()
    named = phrases(labels.intents) if wants_names else {}
    names = [Utterance(text, labels.intents[index]) for index, text in named.items()]
    # One host's rounding, so that all start from the same weights and keep the same names.
    features, pooled = hosts.from_lead(embed([*lines, *names], spec, JaxRunner(model, params)))
    distances = None
    if lacks_dev:
        distances = calibrate.distances(*in_scope(lines, features[: len(lines)], labels))

    of_lines, of_names = np.split(unit(pooled), [len(lines)])
    intents = np.array([labels.intent_ids(line)[0] for line in lines])
    sums = np.zeros((len(labels.intents), pooled.shape[1]))
    np.add.at(sums, intents, of_lines)
    owners = np.array(list(named), int)
    is_apt = describes_its_lines(of_names, owners, unit(sums))
    sums[owners[is_apt]] += NAME_WEIGHT * of_names[is_apt]
    names = list(compress(names, is_apt))
    if wants_names:
        logger.info("%d of the %d intents' names serve as examples.", len(names), len(sums))
    if not has_cosine:
        return params, Preview(names=names, distances=distances)

    is_new = sums.any(axis=1)
    if earlier and earlier.network.intent_head == "cosine":
        is_new &= ~np.isin(labels.intents, earlier.labels.intents)
    start = np.where(is_new, LENGTH * unit(sums).T, params[INTENT_VECTORS]).astype(np.float32)
    temperature = calibrate.temperature(_left_out_cosines(of_lines, intents, sums), intents)
    return params | {INTENT_VECTORS: start}, Preview(names, temperature, distances)


def _left_out_cosines(
    lines: Rows, intents: Int[np.ndarray, " n"], sums: Rows
) -> Float[np.ndarray, "n intents"]:
    """Each line against each intent's mean, with the line taken out of its own intent's."""
    cosines = lines @ unit(sums).T
    cosines[np.arange(len(lines)), intents] = (lines * unit(sums[intents] - lines)).sum(1)
    return cosines


def describes_its_lines(
    names: Rows, owners: Int[np.ndarray, " n"], means: Rows
) -> Bool[np.ndarray, " n"]:
    """Whether each name is nearer to its own intent than to nine in ten of the others.

    A code passes that by chance, so none is trusted unless most do.
    """
    cosines = names @ means.T
    nearer = (cosines > cosines[np.arange(len(names)), owners, None]).sum(1)
    is_apt: np.ndarray = nearer <= 0.1 * len(means)
    return is_apt & (2 * is_apt.sum() > len(names))


def unit(rows: Rows) -> Rows:
    scaled: Rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
    return scaled
