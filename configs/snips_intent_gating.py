"""Intent gating with self-attention (Li et al. 2018) on SNIPS. It has no pretrained weights.

python -m icsl_jax.main --config configs/snips_intent_gating.py
"""

from ml_collections import ConfigDict

from icsl_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("atis_intent_gating")
    config.data.name = "snips"
    config.train.epochs = 10
    return config
