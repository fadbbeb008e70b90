"""Trying a method's hooks on the run's own data, so that a mistake shows before training does."""

import logging

from icsl_jax.data.examples import Examples
from icsl_jax.data.plan import Plan
from icsl_jax.data.splits import Splits
from icsl_jax.inference.own_code import with_decoder
from icsl_jax.metrics.own_scores import OwnScores
from icsl_jax.model.joint import JointModel
from icsl_jax.model.spec import ModelSpec, Params
from icsl_jax.training.checks.heads import check_answers, check_form
from icsl_jax.training.checks.loss import check_loss
from icsl_jax.training.checks.optimizer import check_optimizer
from icsl_jax.training.checks.trial import Trial
from icsl_jax.training.param_layout import Vocabulary
from icsl_jax.training.step import TrainFns

logger = logging.getLogger(__name__)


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
) -> str:
    """The hooks that train. Gives the rule by which an epoch is to be kept."""
    keep, model = fns.config.train.keep, fns.config.model
    if not (method := fns.method):
        return keep
    check_optimizer(fns, method, params, steps)
    if not method.hooks.keys() & {"loss", "make_heads", "effective_params"}:
        return keep
    check_loss(trial := Trial(fns, method, vocabulary), params, examples, plan)
    if trial.teaches_heads or model.start_from or model.intent_head != "linear":
        return keep
    logger.warning(
        "The loss teaches none of the heads, so this run's scores are those of chance, and cannot "
        "choose an epoch. The last is kept, for another run to take as model.start_from."
    )
    return "last"
