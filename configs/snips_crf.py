"""Joint BERT with a CRF slot head, on SNIPS. It is snips.py, which has one too.

python -m icsl_jax.main --config configs/snips_crf.py
"""

from ml_collections import ConfigDict

from icsl_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("snips")
    config.model.slot_head = "crf"
    return config
