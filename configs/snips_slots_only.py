"""BERT for the slots alone, on SNIPS. The rest is snips.py.

python -m icsl_jax.main --config configs/snips_slots_only.py
"""

from ml_collections import ConfigDict

from icsl_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("snips")
    config.model.task = "slots"
    return config
