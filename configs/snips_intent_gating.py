"""Intent gating with self-attention (Li et al. 2018) on SNIPS. It has no pretrained weights.

python -m icsl_jax.main --config configs/snips_intent_gating.py
"""

from ml_collections import ConfigDict

from icsl_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "snips"
    config.model.system = "intent_gating"
    config.model.dropout = 0.2
    config.train.epochs = 10
    config.train.learning_rate = 2e-3
    config.train.head_rate_factor = 1.0
    return config
