"""MPNet: RoBERTa, with a learnt bias on attention for the distance between two tokens."""

from dataclasses import replace

import numpy as np
from jaxtyping import Int

from icsl_jax.model.encoders import bert
from icsl_jax.model.encoders.roberta import ROBERTA
from icsl_jax.model.spec import Architecture

BUCKETS, FARTHEST = 32, 128
"""`transformers` fixes both, whatever the config says. So it does the padding id."""
_FIXED = {"pad_token_id": 1, "type_vocab_size": 0}
_TENSOR_NAMES = {
    r"^mpnet\.": "",
    r"attn\.q\.": "self.query.",
    r"attn\.k\.": "self.key.",
    r"attn\.v\.": "self.value.",
    r"attn\.o\.": "output.dense.",
    r"attention\.LayerNorm": "attention.output.LayerNorm",
    "relative_attention_bias": "rel_embeddings",
}


def buckets(distances: Int[np.ndarray, "*shape"]) -> Int[np.ndarray, "*shape"]:
    """Of a key's position less the query's. Each side has 8 exact ones, and then 2 an octave."""
    far = np.abs(distances)
    octaves = 8 + np.log2(np.maximum(far, 8) ** 2 / 64).astype(np.int64)
    return np.where(far < 8, far, np.minimum(octaves, 15)) + 16 * (distances > 0)


def _architecture(config: bert.Config) -> Architecture:
    key = "relative_attention_num_buckets"
    bert.require(key, config.get(key, BUCKETS), [BUCKETS])
    size = ROBERTA.architecture({"vocab_size": 30527, **config, **_FIXED})
    return replace(size, family="mpnet", position_buckets=BUCKETS)


MPNET = bert.Family(
    _architecture, lambda tensors, _: ROBERTA.as_bert(bert.renamed(tensors, _TENSOR_NAMES), _FIXED)
)
