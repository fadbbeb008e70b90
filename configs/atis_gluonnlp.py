"""The recipe of GluonNLP's script on ATIS: its tutorial, uncased and for 40 epochs.

python -m icsl_jax.main --config configs/atis_gluonnlp.py
"""

from ml_collections import ConfigDict

from icsl_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("atis_tutorial")
    config.model.encoder = "google-bert/bert-base-uncased"
    config.train.epochs = 40
    config.train.keep = "best_slots"
    return config
