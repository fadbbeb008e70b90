"""The recipe of Joint BERT (Chen et al. 2019) on ATIS.

The paper takes the best of six epoch counts up to 40. This is one run of 40 that keeps its best
epoch on dev, under our schedule.

    python -m icsl_jax.main --config configs/atis_joint_bert.py
"""

from ml_collections import ConfigDict

from icsl_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "atis"
    config.data.max_length = 50
    config.model.encoder = "google-bert/bert-base-uncased"
    config.train.epochs = 40
    config.train.batch_size = 128
    config.train.learning_rate = 5e-5
    config.train.head_rate_factor = 1.0
    config.train.weight_decay = 0.0
    return config
