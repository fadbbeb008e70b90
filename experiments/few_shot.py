"""What `icsl train DATA` chooses for a few hundred examples, few to an intent, with no slots."""

from ml_collections import ConfigDict

from icsl_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "hwu64_5shot"
    config.model.pooling = "mean"
    config.model.intent_head = "cosine"
    config.train.intent_names = True
    config.train.epochs = 8
    config.train.batch_size = 16
    config.train.keep = "last"
    return config
