"""The recipe of Joint BERT (Chen et al. 2019) on SNIPS; see atis_joint_bert.py.

python -m icsl_jax.main --config configs/snips_joint_bert.py
"""

from ml_collections import ConfigDict

from icsl_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("atis_joint_bert")
    config.data.name = "snips"
    return config
