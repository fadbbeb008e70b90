"""BLSTM-CRF (Siddhant et al. 2019) on SNIPS, over a frozen MiniLM's layers in place of ELMo.

python -m icsl_jax.main --config configs/snips_frozen_blstm.py
"""

from ml_collections import ConfigDict

from icsl_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "snips"
    config.model.system = "frozen_blstm"
    config.model.slot_head = "crf"
    config.model.dropout = 0.5
    config.train.epochs = 6
    config.train.learning_rate = 2e-3
    config.train.head_rate_factor = 1.0
    return config
