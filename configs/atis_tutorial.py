"""The run of GluonNLP's tutorial on intent classification and slot labelling, to compare with.

python -m icsl_jax.main --config configs/atis_tutorial.py
"""

from ml_collections import ConfigDict

from icsl_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "atis"
    config.data.intent_policy = "first"
    config.data.lowercase = True
    config.data.special_tokens = False
    config.model.encoder = "google-bert/bert-base-cased"
    config.train.epochs = 5
    config.train.keep = "last"
    config.train.learning_rate = 5e-5
    config.train.head_rate_factor = 1.0
    config.train.weight_decay = 0.0
    config.train.adam_epsilon = 1e-6
    config.train.adam_bias_correction = False
    return config
