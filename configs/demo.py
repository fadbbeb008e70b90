"""MiniLM on the small model-labelled data set inside the package: a first run.

icsl train --config demo
"""

from ml_collections import ConfigDict

from icsl_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "demo"
    config.train.batch_size = 16
    return config
