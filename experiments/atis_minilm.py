"""configs/atis.py with MiniLM and its rates."""

from ml_collections import ConfigDict

from icsl_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("atis")
    config.model.encoder = "sentence-transformers/all-MiniLM-L6-v2"
    config.train.learning_rate = 2e-4
    config.train.head_rate_factor = 20.0
    return config
