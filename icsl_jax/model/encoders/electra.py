"""ELECTRA: BERT, but with embeddings that may be narrower than its layers, and no pooler."""

from dataclasses import replace

from icsl_jax.model.encoders import bert
from icsl_jax.model.spec import Architecture

_DEFAULTS = {
    "embedding_size": 128,
    "hidden_size": 256,
    "num_attention_heads": 4,
    "intermediate_size": 1024,
}


def _architecture(config: bert.Config) -> Architecture:
    config = {**_DEFAULTS, **config}
    size, narrow = bert.architecture(config), config["embedding_size"]
    return size if narrow == size.hidden_size else replace(size, embedding_size=narrow)


ELECTRA = bert.Family(_architecture, lambda tensors, _: bert.renamed(tensors, {r"^electra\.": ""}))
