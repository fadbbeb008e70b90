"""Drawing the steps' examples by a part's weights, which follow from their latest errors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.data.examples import Examples
from icsl_jax.data.plan import Indices, Plan
from icsl_jax.recipe import Hook, Recipe
from icsl_jax.training.feed import Feed, Timeline, stream


@dataclass
class Sampler:
    """After the first epoch, each epoch is drawn in rounds. Every host has a sampler alike."""

    hook: Hook
    feed: Feed
    twins: Int[np.ndarray, " sequences"]
    """For each sequence, the first with its tokens and labels, whose error it shares."""
    errors: Float[np.ndarray, "2 sequences"]
    """As they were when this round began, and as they are. A checkpoint holds both."""

    @classmethod
    def of(cls, recipe: Recipe, feed: Feed) -> "Sampler | None":
        if not (hook := recipe.hook("sample_weights")):
            return None
        twins = _twins(feed.examples)
        return cls(hook, feed, twins, np.full((2, len(twins)), np.nan, np.float32))

    def record(self, sequences: Indices, errors: Float[np.ndarray, " n"]) -> None:
        self.errors[1, self.twins[sequences]] = errors

    def rounds(self, steps: range) -> Iterator[tuple[Plan, range]]:
        """Every earlier step's errors must be recorded before the next round is asked for."""
        for whole, (first, *others) in groupby(steps, self._round_of):
            if first == whole.start:
                self.errors[0] = self.errors[1]
            plan = self._drawn(whole) if whole.start > 1 else self.feed.plan
            yield plan, range(first, first + 1 + len(others))

    def _round_of(self, step: int) -> range:
        timeline = self.feed.timeline
        end = timeline.epoch_of(step) * timeline.steps_per_epoch
        if step <= timeline.steps_per_epoch:
            return range(1, end + 1)
        length = round_steps(self.hook, timeline)
        start = step - (step - 1) % timeline.steps_per_epoch % length
        return range(start, min(start + length, end + 1))

    def _drawn(self, steps: range) -> Plan:
        plan, config = self.feed.plan, self.hook.config
        pool = plan.pool(self.feed.timeline.epoch_of(steps.start))
        given = self.hook(self.errors[0, self.twins[pool]].astype(np.float64))
        with self.hook.running():
            weights = np.asarray(given, np.float64)
        if weights.shape != pool.shape or not (np.isfinite(weights) & (weights >= 0)).all():
            raise self.hook.mistake(
                f"sample_weights must give {len(pool)} finite numbers of at least 0, one for each "
                "error. An example that has not been trained on has the error NaN."
            )
        rng = stream(config, steps.start, "sample_weights")
        return plan.drawn(config.seed, steps, pool, weights, rng)


def round_steps(hook: Hook, timeline: Timeline) -> int:
    return math.ceil(timeline.steps_per_epoch / hook.config.train.sampling_rounds)


def _twins(examples: Examples) -> Int[np.ndarray, " sequences"]:
    """So an example that `augment` gives again in the next epoch keeps its error."""
    first: dict[tuple[int, bytes], int] = {}
    tokens, ends = np.column_stack([examples.ids, examples.tags]), examples.offsets.tolist()
    keys = (
        (intent, tokens[start:end].tobytes())
        for intent, start, end in zip(examples.intents.tolist(), ends, ends[1:], strict=False)
    )
    return np.fromiter((first.setdefault(key, index) for index, key in enumerate(keys)), np.intp)
