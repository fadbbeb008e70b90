"""Models with three intents and five tags, for tests that need no run."""

from icsl_jax.data.labels import Labels
from icsl_jax.model.encoders.weights import pretrained_params
from icsl_jax.model.joint import JointModel, param_shapes, with_new_params
from icsl_jax.model.spec import NetworkSpec
from tests import tiny

LABELS = Labels(("a", "b", "c"), ("x", "y"))


def model_of(architecture, **options):
    return JointModel(NetworkSpec(architecture, LABELS), **options)


def initial_params(model, encoder, seed):
    return with_new_params(model, pretrained_params(encoder, param_shapes(model)), seed)


def write_family(folder, model_type, deviation=0.3):
    """A random checkpoint as `transformers` saves it, with no bias at 0 and no scale at 1."""
    import torch
    from transformers import AutoConfig, AutoModelForMaskedLM

    config = AutoConfig.for_model(model_type, **tiny.SIZES | tiny.FAMILIES[model_type])
    model = AutoModelForMaskedLM.from_config(config)
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        is_scale = "norm" in name.lower() and name.endswith("weight")
        torch.nn.init.normal_(parameter, float(is_scale), deviation)
    model.save_pretrained(folder)
    tiny.write_tokenizer(folder)
    return folder
