"""The base of the studies on SNIPS: configs/snips.py with MiniLM, no CRF, and dev's best epoch."""

from ml_collections import ConfigDict

from icsl_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("snips")
    config.model.encoder = "sentence-transformers/all-MiniLM-L6-v2"
    config.model.slot_head = "softmax"
    config.train.keep = "best"
    config.train.learning_rate = 2e-4
    config.train.head_rate_factor = 20.0
    return config
