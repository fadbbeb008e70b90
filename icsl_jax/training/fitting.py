"""What a model gains once its weights are final: its scope and its calibration."""

from dataclasses import replace

from icsl_jax.confidence.calibrate import FEWEST_LINES, around, calibrate, reach_of
from icsl_jax.confidence.calibration import Calibration
from icsl_jax.confidence.scope import Scope
from icsl_jax.inference.batching import ForwardResult
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.inference.predictor import Predictor
from icsl_jax.model.spec import ModelSpec
from icsl_jax.training.embedding import count_in_scope, embed, in_scope, representatives
from icsl_jax.training.experiment import Experiment


def fit_spec(experiment: Experiment, runner: JaxRunner) -> tuple[ModelSpec, list[ForwardResult]]:
    """The model's whole description, and what it read of dev."""
    preview, share = experiment.preview, experiment.settings.data.out_of_scope_share
    scope, reach = _fit_scope(experiment, runner)
    raw = Predictor(replace(experiment.spec, scope=scope), runner)
    prior = Calibration(preview.temperature)
    if scope:
        prior = replace(prior, threshold=0.5 if share else 0.0)
        prior = around(prior, *preview.distances, reach) if preview.distances else prior
    read = list(raw.forward(experiment.splits.dev))
    return replace(raw.spec, calibration=calibrate(raw, read, share, prior, reach)), read


def _fit_scope(experiment: Experiment, runner: JaxRunner) -> tuple[Scope | None, float]:
    """With train's reach in it.

    None where nothing tells how far a text in scope may lie, as with one line to an intent.
    """
    spec, splits = experiment.spec, experiment.splits
    has_yardstick = experiment.preview.distances or count_in_scope(splits.dev) >= FEWEST_LINES
    lines = representatives(splits.train, spec.labels)
    if experiment.as_first_release or not has_yardstick or not count_in_scope(lines):
        return None, 0.0
    features, groups = in_scope(lines, embed(lines, spec, runner).features, spec.labels)
    scope = Scope.fit(features, groups)
    return scope, reach_of(scope.distances(features))
