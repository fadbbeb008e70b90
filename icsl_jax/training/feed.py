"""What the steps are fed: train with its augmentations, as tokens, and dealt into batches."""

import logging
import math
from collections.abc import Sequence
from dataclasses import fields

import jax
import numpy as np

from icsl_jax.config.method_file import MethodFile
from icsl_jax.data.augmentation import Augment, augmented, checked_hook
from icsl_jax.data.examples import Examples, labelled_examples, with_masked_values
from icsl_jax.data.plan import Plan, make_plan
from icsl_jax.data.record import Utterance
from icsl_jax.data.swapping import swapping
from icsl_jax.model.spec import ModelSpec
from icsl_jax.training import hosts
from icsl_jax.training.distil import Teacher
from icsl_jax.training.resolve import ResolvedConfig
from icsl_jax.training.resuming import SoFar
from icsl_jax.training.setup import Timeline

logger = logging.getLogger(__name__)


def make_feed(
    config: ResolvedConfig,
    spec: ModelSpec,
    originals: Sequence[Utterance],
    teacher: Teacher | None,
    so_far: SoFar,
) -> tuple[Examples, Plan, Timeline]:
    """Every epoch is drawn here, so that one shape and one vocabulary serve the whole run."""
    settings, train, method = config.settings, config.settings.train, config.method

    def tokenized(utterances: Sequence[Utterance], warns: bool = False) -> Examples:
        if teacher:
            own = hosts.own_shard(teacher.with_unlabelled(utterances))
            return hosts.gather_examples(teacher.examples(own, spec, warns))
        own = hosts.own_shard(utterances)
        return hosts.gather_examples(labelled_examples(own, spec.aligner, spec.labels, warns))

    # Swapping gives the same in every epoch, so alone it is called once.
    hooks: list[Augment] = [swapping(config.splits.lookups)]
    pools = [tokenized(augmented(originals, hooks, 1, settings), warns=True)]

    # An epoch is as long as train itself, however many copies it draws from.
    batches = math.ceil(len(pools[0].lengths) / train.batch_size)
    steps_per_epoch = so_far.steps_per_epoch(math.ceil(batches / (1 + train.swapped_copies)))
    steps = train.epochs * steps_per_epoch
    timeline = Timeline(steps_per_epoch, min(steps, train.max_steps or steps))

    if method and "augment" in method.hooks:
        hooks.append(checked_hook(method, spec.labels))
        first = augmented(originals, hooks, 1, settings)
        _check_repeats(method, first, augmented(originals, hooks, 1, settings))
        pools = [tokenized(first)]
        for epoch in range(2, timeline.epoch_of(timeline.steps) + 1):
            pools.append(tokenized(augmented(originals, hooks, epoch, settings)))
        logger.info(
            "augment gives %d examples for the first epoch, whose %d steps take up to %d each.",
            *(len(pools[0].lengths), steps_per_epoch, train.batch_size),
        )

    if train.masked_values and not train.swapped_copies and len(pools) == 1:
        pools *= timeline.epoch_of(timeline.steps)  # Or a masked word would never be seen.
    examples, sizes = _concatenate(pools), [len(pool.lengths) for pool in pools]
    examples = with_masked_values(examples, train.masked_values, spec.network.special_ids)
    shards = jax.device_count() * train.accumulation
    plan = make_plan(
        examples.lengths, train.batch_size, train.batching, shards, sizes, steps_per_epoch
    )
    return examples, plan, timeline


def _concatenate(pools: Sequence[Examples]) -> Examples:
    if len(pools) == 1:  # Not worth a copy, which is large with a teacher's soft tags.
        return pools[0]
    parts = ([getattr(pool, each.name) for each in fields(Examples)] for pool in pools)
    return Examples(*jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts))


def _check_repeats(method: MethodFile, first: list[Utterance], second: list[Utterance]) -> None:
    if [u.to_dict() for u in first] != [u.to_dict() for u in second]:
        raise method.mistake(
            "augment gave other utterances when it was called again alike, so a run could be "
            "neither repeated nor resumed. Draw only from its `rng`, and keep no state."
        )
