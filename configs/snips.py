"""Joint BERT with a CRF on SNIPS, with BERT-base uncased. The rest is atis_crf.py.

python -m icsl_jax.main --config configs/snips.py
"""

from ml_collections import ConfigDict

from icsl_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("atis_crf")
    config.data.name = "snips"
    config.train.swapped_copies = 0
    config.train.epochs = 5
    # Dev has 700 examples, so its best epoch is mostly luck.
    config.train.keep = "last"
    return config
