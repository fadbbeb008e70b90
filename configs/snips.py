"""Joint BERT with a CRF on SNIPS, with BERT-base uncased.

python -m icsl_jax.main --config configs/snips.py
"""

from ml_collections import ConfigDict

from icsl_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "snips"
    config.model.encoder = "google-bert/bert-base-uncased"
    config.model.pooling = "mean"
    config.model.slot_head = "crf"
    config.train.epochs = 5
    # Dev has 700 examples, so its best epoch is mostly luck.
    config.train.keep = "last"
    config.train.learning_rate = 8e-5
    config.train.head_rate_factor = 40.0
    config.train.slot_loss_weight = 3.0
    config.train.share_tag_parts = True
    return config
