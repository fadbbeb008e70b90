"""Trying a method's hooks on the run's own data, so that a mistake shows before training does."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import jax
import numpy as np

from icsl_jax.config.method_file import Method
from icsl_jax.config.method_patches import Snapshot
from icsl_jax.data.splits import Splits
from icsl_jax.inference.custom_code import with_decoder, with_scope
from icsl_jax.metrics.custom_scores import CustomScores
from icsl_jax.model.joint import JointModel
from icsl_jax.model.spec import ModelSpec, Params
from icsl_jax.recipe import Recipe
from icsl_jax.training.checks.heads import check_answers, check_form
from icsl_jax.training.checks.loss import check_loss, check_weights
from icsl_jax.training.checks.optimizer import check_optimizer, layout
from icsl_jax.training.checks.trial import Trial
from icsl_jax.training.custom_params import check_changed
from icsl_jax.training.epoch_records import epoch_records
from icsl_jax.training.feed import Feed, not_repeatable
from icsl_jax.training.param_layout import Vocabulary
from icsl_jax.training.step import TrainFns

if TYPE_CHECKING:
    from icsl_jax.training.setup import TrainSetup

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checked:
    keep: str
    """`train.keep`, unless dev's scores say nothing of what a method's loss teaches."""
    again: Callable[[Params], None] = lambda params: None
    """For the trained weights: that the model which is saved is the one that was trained."""


def before_data(
    fns: TrainFns, recipe: Recipe, model: JointModel, spec: ModelSpec, splits: Splits
) -> ModelSpec:
    """The hooks that predict and score. Gives `spec` with a decoder that is known to work."""
    for part in (part for part in recipe.parts if not part.is_built_in):
        hooks = ", ".join(name for name in part.hooks if name != "get_config") or "nothing"
        logger.info("%s defines: %s. Checking it before training.", part.path, hooks)
    if recipe.config.method.path:
        CustomScores(recipe).check(splits)
    if recipe.hooks("features", "context"):  # A record that they cannot read must not cost the run.
        for utterance in chain(splits.dev, splits.test, *splits.tests.values()):
            spec.aligner.align(utterance)
    if heads := recipe.hook("make_heads"):
        check_form(fns, heads)
    spec = with_decoder(spec, model, recipe)
    if recipe.hooks("make_heads", "decode"):
        check_answers(model, spec, recipe, splits.texts())
    return spec


def with_state(fns: TrainFns, params: Params) -> Params:
    """With each part's first state, which must be one that steps and checkpoints can hold."""
    first = jax.tree.map(np.array, fns.next_state(params, 0))
    second = jax.eval_shape(fns.next_state, params | first, np.int32(1)) if first else {}
    if layout(first) != layout(second) or not all(array.size for array in first.values()):
        message = "update_state must give arrays of the same names, shapes and types at every step."
        raise fns.recipe.mistake("update_state", message)
    if hook := fns.recipe.hook("scored_params"):
        given = jax.eval_shape(fns.scored_values, params | first)
        check_changed(hook, given, fns.trainable(params))
    return params | first


def try_on_model(setup: "TrainSetup", params: Params) -> None:
    """The hooks that are given a model, or its outputs."""
    recipe, some = setup.recipe, setup.config.splits.texts()[:8]
    if not recipe.hooks("batches", "after_epoch", "in_scope_score"):
        return
    model = setup.predictor(params)
    model.with_spec(with_scope(model.spec, recipe)).predict(some)
    epoch_records(recipe, model, 1)
    if hook := recipe.hook("batches"):
        first, second = (setup.feed.choose(hook, model, 1) for _ in range(2))
        if first != second:
            raise hook.mistake(not_repeatable("batches", "batches"))


def before_steps(
    fns: TrainFns,
    params: Params,
    vocabulary: Vocabulary,
    feed: Feed,
    method: Method | None,
    package: Snapshot | None,
) -> Checked:
    """The hooks that train. `package` is from before any hook ran."""
    keep, model = fns.config.train.keep, fns.config.model
    if not (method and package):
        return Checked(keep)
    trial = None
    try:
        check_optimizer(fns, params, feed.timeline.steps)
        if fns.recipe.hooks("loss", "make_heads", "effective_params", "adapt"):
            cases = check_loss(trial := Trial(fns, vocabulary), params, feed.examples, feed.plan)
    finally:
        method.refuse_patches(package.patches())
    if trial and not (trial.teaches_heads or model.start_from or model.intent_head != "linear"):
        logger.warning(
            "The loss teaches none of the heads, so this run's scores are those of chance, and "
            "cannot choose an epoch. The last is kept, for another run to take as model.start_from."
        )
        keep = "last"

    def again(trained: Params) -> None:
        method.refuse_patches(package.patches())
        if trial:
            check_weights(trial, trained, cases)

    return Checked(keep, again)
