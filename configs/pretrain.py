"""Pretraining MiniLM's adapter on the corpus, from the root of a checkout. See docs/pretraining.md.

python -m icsl_jax.main --config configs/pretrain.py --workdir runs/pretrain
"""

from ml_collections import ConfigDict

from icsl_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.label_sets = "experiments/corpus"
    # The demo is only scored, from its labels' names and descriptions.
    config.data.labels = "experiments/corpus/demo_labels.yml"
    config.data.dev_path = "demo"
    config.model.pooling = "mean"
    config.model.intent_head = "cosine"
    config.model.dropout = 0.05
    config.train.epochs = 8
    config.train.batch_size = 36
    config.train.learning_rate = 2.5e-3
    config.train.head_rate_factor = 1.0
    config.train.warmup_ratio = 0.05
    config.train.clip_norm = 1.0
    config.train.keep = "last"
    return config
