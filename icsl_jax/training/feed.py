"""What the steps are fed: train with its augmentations, as tokens, and dealt into batches."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import cycle, islice
from typing import Any

import jax
import numpy as np

from icsl_jax.config.keys import Settings
from icsl_jax.data.examples import Example, Examples, labelled_examples
from icsl_jax.data.labels import NO_LABEL
from icsl_jax.data.plan import ChosenPlan, Plan, make_plan
from icsl_jax.data.record import Utterance
from icsl_jax.inference.predictor import Predictor
from icsl_jax.model.spec import ModelSpec, NetworkSpec
from icsl_jax.recipe import Hook, Recipe
from icsl_jax.training import hosts
from icsl_jax.training.resuming import SoFar
from icsl_jax.training.start import Start, check_utterances

logger = logging.getLogger(__name__)
_STREAMS = {"augment": 1, "annotate": 2, "batches": 3, "sample_weights": 4}
"""They keep each hook's draws apart from the others', and from those that shuffle an epoch."""


@dataclass(frozen=True)
class Timeline:
    """Steps and epochs count from 1. The last epoch may be cut short."""

    steps_per_epoch: int
    steps: int

    def epoch_of(self, step: int) -> int:
        return (step - 1) // self.steps_per_epoch + 1

    def ends_epoch(self, step: int) -> bool:
        return step % self.steps_per_epoch == 0 or step == self.steps


@dataclass(frozen=True)
class Feed:
    examples: Examples
    plan: Plan
    timeline: Timeline
    pools: Sequence[Sequence[Utterance]]
    """The utterances of the whole run or of each epoch, if a part is to choose among them."""

    def choose(self, hook: Hook, model: Predictor, epoch: int) -> list[list[int]]:
        """An epoch's batches of sequences, from the part's batches of utterances."""
        before, steps = min(epoch, len(self.pools)) - 1, self.timeline.steps_per_epoch
        pool, counts = self.pools[before], self.examples.window_counts
        given = hook(list(pool), model, epoch, stream(hook.config, epoch, "batches"))
        with hook.running():
            batches = [np.asarray(list(each)) for each in islice(given, steps)]
        is_numbers = (each.ndim == 1 and each.dtype.kind in "iu" for each in batches)
        if not (batches and all(is_numbers)) or any(
            each.min() < 0 or each.max() >= len(pool) for each in batches
        ):
            raise hook.mistake(
                "batches must give lists of places in `train`, counted from 0, with none empty."
            )
        assert counts is not None
        firsts = np.cumsum([0, *counts])[sum(map(len, self.pools[:before])) :].tolist()
        return [
            [sequence for each in batch for sequence in range(firsts[each], firsts[each + 1])]
            for batch in islice(cycle(batches), steps)
        ]

    def plan_of(self, batches: list[list[int]], epoch: int, settings: Settings) -> Plan:
        first_step = (epoch - 1) * self.timeline.steps_per_epoch + 1
        return ChosenPlan.of(list(map(np.array, batches)), first_step, self.plan, _shards(settings))


def make_feed(recipe: Recipe, spec: ModelSpec, start: Start, so_far: SoFar) -> Feed:
    """Every epoch is drawn here, so that one shape and one vocabulary serve the whole run."""
    settings, train, augments = recipe.config, recipe.config.train, recipe.hooks("augment")

    def tokenized(utterances: Sequence[Utterance], epoch: int, warns: bool = False) -> Examples:
        """Epoch 0 is only counted."""
        if epoch and recipe.hooks("annotate"):
            annotate = partial(_annotated, recipe, spec.network, epoch)
            return labelled_examples(utterances, spec.aligner, spec.labels, warns, annotate)
        own = hosts.own_shard(utterances)
        return hosts.gather_examples(labelled_examples(own, spec.aligner, spec.labels, warns))

    def augmented(epoch: int) -> list[Utterance]:
        utterances, rng = start.train, stream(settings, epoch, "augment")
        for hook in augments:
            utterances = check_utterances(hook, hook(list(utterances), epoch, rng), spec.labels)
        return utterances

    # An epoch is as long as train itself, however many copies it draws from.
    pools, tokens = [start.train], [tokenized(start.train, 0 if augments else 1, warns=True)]
    size = max(1, round(len(tokens[0].lengths) / start.copies))
    steps_per_epoch = so_far.steps_per_epoch(math.ceil(size / train.batch_size))
    steps = train.epochs * steps_per_epoch
    timeline = Timeline(steps_per_epoch, min(steps, train.max_steps or steps))

    if augments:
        if [u.to_dict() for u in augmented(1)] != [u.to_dict() for u in augmented(1)]:
            raise recipe.mistake("augment", not_repeatable("augment", "utterances"))
        pools, tokens = [], []
        for epoch in range(1, timeline.epoch_of(timeline.steps) + 1):
            tokens.append(tokenized(pool := augmented(epoch), epoch))
            pools += [pool] if recipe.hook("batches") else []
        logger.info(
            "augment gives %d examples for the first epoch, whose %d steps take up to %d each.",
            *(len(tokens[0].lengths), steps_per_epoch, train.batch_size),
        )
    examples, sizes = _concatenate(recipe, tokens), [len(each.lengths) for each in tokens]
    layout = train.batch_size, train.batching, _shards(settings)
    plan = make_plan(examples.lengths, *layout, sizes, steps_per_epoch)
    return Feed(examples, plan, timeline, pools)


def not_repeatable(hook: str, what: str) -> str:
    return (
        f"{hook} gave other {what} when it was called again alike, so a run could be neither "
        "repeated nor resumed. Draw only from its `rng`, and keep no state."
    )


def stream(settings: Settings, epoch_or_step: int, hook: str) -> np.random.Generator:
    return np.random.default_rng([settings.seed, epoch_or_step, _STREAMS[hook]])


def _shards(settings: Settings) -> int:
    return jax.device_count() * settings.train.accumulation


def _annotated(
    recipe: Recipe, spec: NetworkSpec, epoch: int, examples: list[Example]
) -> list[Example]:
    rng = stream(recipe.config, epoch, "annotate")
    for hook in recipe.hooks("annotate"):
        with hook.running():
            given = list(hook(list(examples), rng))
            if len(given) != len(examples) or not all(isinstance(e, Example) for e in given):
                raise hook.mistake("annotate must return each example, or its _replace(...).")
            for new, old in zip(given, examples, strict=True):
                if not hook.part.is_built_in and (fault := _fault(new, old, spec)):
                    raise hook.mistake(f"annotate gave {old.utterance.text[:60]!r} {fault}.")
        examples = given
    return examples


def _fault(new: Example, old: Example, spec: NetworkSpec) -> str | None:
    words = len(old.tags)
    if new.utterance is not old.utterance:
        return "another utterance. Keep their order, and change texts in augment"
    if len(new.tags) != words or not all(NO_LABEL <= tag < spec.num_tags for tag in new.tags):
        return f"tags that are not the ids of {words} words' tags"
    if not all(0 <= each < spec.num_intents for each in new.intents):
        return "intents that are not the ids of intents"
    if not 0 <= new.weight < math.inf:
        return f"the weight {new.weight}, where it needs a number of at least 0"
    if new.soft_intents is not None and not len(new.intents):
        return "soft_intents but no intents, so the loss would skip it. Give the likeliest there"
    for name, shape in ("soft_intents", (spec.num_intents,)), ("soft_tags", (words, spec.num_tags)):
        soft = getattr(new, name)
        if soft is not None and (np.shape(soft) != shape or not (np.asarray(soft) >= 0).all()):
            return f"{name} that are not probabilities in the shape {shape}"
    return None


def _concatenate(recipe: Recipe, pools: list[Examples]) -> Examples:
    if len(pools) == 1:  # Not worth a copy, which is large with soft tags.
        return pools[0]
    if any(pool.weights is not None for pool in pools):
        ones = [replace(pool, weights=np.ones(len(pool.lengths), np.float32)) for pool in pools]
        pools = [one if p.weights is None else p for p, one in zip(pools, ones, strict=True)]
    parts: list[Any] = [[getattr(pool, each.name) for each in fields(Examples)] for pool in pools]
    if len(set(map(jax.tree.structure, parts))) > 1:
        raise recipe.mistake("annotate", "annotate must give soft targets in all epochs or none.")
    return Examples(*jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts))
