"""Models with three intents and five tags, for tests that need no run."""

from icsl_jax.data.labels import Labels
from icsl_jax.model.encoders.weights import pretrained_params
from icsl_jax.model.initializers import with_new_params
from icsl_jax.model.joint import JointModel, param_shapes
from icsl_jax.model.spec import NetworkSpec

LABELS = Labels(("a", "b", "c"), ("x", "y"))


def model_of(architecture, **options):
    return JointModel(NetworkSpec(architecture, LABELS), **options)


def initial_params(model, encoder, seed):
    return with_new_params(model, pretrained_params(encoder, param_shapes(model)), seed)
