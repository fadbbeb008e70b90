"""BERT for the slots alone, on ATIS. The rest is atis.py.

python -m icsl_jax.main --config configs/atis_slots_only.py
"""

from ml_collections import ConfigDict

from icsl_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("atis")
    config.model.task = "slots"
    return config
