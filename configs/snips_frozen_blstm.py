"""BLSTM-CRF (Siddhant et al. 2019) on SNIPS, over a frozen MiniLM's layers in place of ELMo.

python -m icsl_jax.main --config configs/snips_frozen_blstm.py
"""

from ml_collections import ConfigDict

from icsl_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("atis_frozen_blstm")
    config.data.name = "snips"
    config.train.epochs = 6
    return config
