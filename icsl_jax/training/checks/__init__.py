"""Trying a method's hooks on the run's own data, so that a mistake shows before training does."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from icsl_jax.config.method_patches import Snapshot
from icsl_jax.data.examples import Examples
from icsl_jax.data.plan import Plan
from icsl_jax.data.splits import Splits
from icsl_jax.inference.own_code import with_decoder
from icsl_jax.metrics.own_scores import OwnScores
from icsl_jax.model.joint import JointModel
from icsl_jax.model.spec import ModelSpec, Params
from icsl_jax.training.checks.heads import check_answers, check_form
from icsl_jax.training.checks.loss import check_loss, check_weights
from icsl_jax.training.checks.optimizer import check_optimizer
from icsl_jax.training.checks.trial import Trial
from icsl_jax.training.param_layout import Vocabulary
from icsl_jax.training.step import TrainFns

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checked:
    keep: str
    """`train.keep`, unless dev's scores say nothing of what a method's loss teaches."""
    again: Callable[[Params], None] = lambda params: None
    """For the trained weights: that the model which is saved is the one that was trained."""


def before_data(fns: TrainFns, model: JointModel, spec: ModelSpec, splits: Splits) -> ModelSpec:
    """The hooks that predict and score. Gives `spec` with a decoder that is known to work."""
    if not (method := fns.method):
        return spec
    hooks = ", ".join(name for name in method.hooks if name != "get_config") or "nothing"
    logger.info("%s defines: %s. Checking it before training.", method.path, hooks)
    OwnScores(method, fns.config).check(splits)
    if spec.aligner.features:  # A record that it cannot read must not cost the whole run.
        for part in (splits.dev, splits.test, *splits.tests.values()):
            for utterance in part:
                spec.aligner.align(utterance)
    if spec.own_heads:
        check_form(fns, method)
    spec = with_decoder(spec, model, method, fns.config)
    if spec.own_code:
        check_answers(model, spec, method, splits.texts())
    return spec


def before_steps(
    fns: TrainFns,
    params: Params,
    vocabulary: Vocabulary,
    examples: Examples,
    plan: Plan,
    steps: int,
    package: Snapshot | None,
) -> Checked:
    """The hooks that train. `package` is from before any hook ran."""
    keep, model = fns.config.train.keep, fns.config.model
    if not ((method := fns.method) and package):
        return Checked(keep)
    trial = None
    try:
        check_optimizer(fns, method, params, steps)
        if method.hooks.keys() & {"loss", "make_heads", "effective_params"}:
            cases = check_loss(trial := Trial(fns, method, vocabulary), params, examples, plan)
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
