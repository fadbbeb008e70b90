"""MiniLM with mean pooling for five epochs, of which the last is kept. A study names the data."""

from ml_collections import ConfigDict

from icsl_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.model.pooling = "mean"
    config.train.epochs = 5
    config.train.keep = "last"
    return config
