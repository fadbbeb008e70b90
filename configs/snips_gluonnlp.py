"""The recipe of GluonNLP's script, on the splits of SNIPS that it very likely used.

python -m icsl_jax.main --config configs/snips_gluonnlp.py
"""

from ml_collections import ConfigDict

from icsl_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("atis_gluonnlp")
    config.data.name = "snips_cased"
    return config
