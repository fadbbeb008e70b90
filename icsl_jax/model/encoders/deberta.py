"""DeBERTa-v3: no embeddings for positions, but for distances, which each layer attends to."""

from dataclasses import replace

import numpy as np
from jaxtyping import Int

from icsl_jax.model.encoders import bert
from icsl_jax.model.spec import Architecture

_DEFAULTS = {
    "vocab_size": 128100,
    "hidden_size": 1536,
    "num_hidden_layers": 24,
    "num_attention_heads": 24,
    "intermediate_size": 6144,
    "type_vocab_size": 0,
    "layer_norm_eps": 1e-7,
    "relative_attention": False,
    "position_biased_input": True,
    "share_att_key": False,
    "norm_rel_ebd": "none",
}
_V3 = {
    "relative_attention": True,
    "position_biased_input": False,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "conv_kernel_size": 0,
}
"""Version 2 has the same `model_type`, and is told apart by these."""
_TENSOR_NAMES = {
    r"^pooler\.": "unused.",  # A classifier's, which is not BERT's function.
    r"^deberta\.": "",
    r"(query|key|value)_proj": r"\1",
}


def buckets(distances: Int[np.ndarray, " n"], size: Architecture) -> Int[np.ndarray, " n"]:
    """Of a query's position less the key's. Near ones are exact, and far ones logarithmic."""
    span, farthest = size.position_buckets, size.max_relative_positions
    near = span // 2
    # In float32, since `transformers` rounds up from that.
    far = np.maximum(np.abs(distances), near).astype(np.float32)
    steps = np.log(far / near) / np.log(np.float32((farthest - 1) / near)) * (near - 1)
    bucket = np.where(far > near, np.sign(distances) * (np.ceil(steps) + near), distances)
    return np.clip(bucket + span, 0, 2 * span - 1).astype(np.int64)


def _architecture(config: bert.Config) -> Architecture:
    config = {**_DEFAULTS, **config}
    size = bert.architecture(config)
    widths = {
        "embedding_size": size.hidden_size,
        "attention_head_size": size.hidden_size // size.num_attention_heads,
    }
    for key, value in (_V3 | widths).items():
        bert.require(key, config.get(key, value), [value])
    kinds = config.get("pos_att_type") or ""
    kinds = kinds.lower().split("|") if isinstance(kinds, str) else kinds
    bert.require("pos_att_type", "|".join(sorted(map(str.strip, kinds))), ["c2p|p2c"])
    if (span := config.get("position_buckets", -1)) < 2:
        bert.require("position_buckets", span, [256])
    farthest = config.get("max_relative_positions", -1)
    return replace(
        size,
        family="deberta",
        position_buckets=span,
        max_relative_positions=farthest if farthest > 0 else size.max_position_embeddings,
    )


DEBERTA = bert.Family(_architecture, lambda tensors, _: bert.renamed(tensors, _TENSOR_NAMES))
