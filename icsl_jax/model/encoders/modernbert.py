"""ModernBERT: rotary positions, local attention, a gated feed-forward part, and no biases.

It normalises before each part, where BERT does after. So each layer here ends with the LayerNorm
that the next one begins with, and all are alike: the first has none, and one follows the last.
"""

import re
from dataclasses import replace

import numpy as np

from icsl_jax.model.encoders import bert
from icsl_jax.model.spec import Architecture

_DEFAULTS = {
    "vocab_size": 50368,
    "num_hidden_layers": 22,
    "intermediate_size": 1152,
    "max_position_embeddings": 8192,
    "norm_eps": 1e-5,
    "hidden_activation": "gelu",
    "local_attention": 128,
    "global_attn_every_n_layers": 3,
    "global_rope_theta": 160_000.0,
    "local_rope_theta": 10_000.0,
}
_TENSOR_NAMES = {
    r"^model\.": "",
    "tok_embeddings": "word_embeddings",
    r"^embeddings\.norm": "embeddings.LayerNorm",
    r"^layers\.": "encoder.layer.",
    r"attn\.Wo": "attention.output.dense",
    "mlp_norm": "attention.output.LayerNorm",
    r"mlp\.Wi": "intermediate.dense",
    r"mlp\.Wo": "output.dense",
}


def _architecture(config: bert.Config) -> Architecture:
    config = {**_DEFAULTS, **config}
    for key in ("attention_bias", "mlp_bias", "norm_bias"):
        bert.require(key, config.get(key, False), [False])
    own = {"layer_norm_eps": config["norm_eps"], "hidden_act": config["hidden_activation"]}
    return replace(
        bert.architecture({**config, **own, "type_vocab_size": 0}),
        family="modernbert",
        local_attention=config["local_attention"],
        global_attn_every_n_layers=_period(config),
        global_rope_theta=_theta(config, "full_attention", "global_rope_theta"),
        local_rope_theta=_theta(config, "sliding_attention", "local_rope_theta"),
    )


def _period(config: bert.Config) -> int:
    """`transformers` 5 lists each layer's kind, where 4 gave the period."""
    if not (kinds := config.get("layer_types")):
        return config["global_attn_every_n_layers"]
    period = [*kinds, "full_attention"].index("full_attention", 1)
    regular = ["sliding_attention" if i % period else "full_attention" for i in range(len(kinds))]
    bert.require("layer_types", kinds, [regular])
    return period


def _theta(config: bert.Config, kind: str, older_key: str) -> float:
    by_kind = config.get("rope_parameters") or {}
    rope = (by_kind.get(kind) or {}) | (config.get("rope_scaling") or {})
    bert.require("rope_type", rope.get("rope_type", rope.get("type", "default")), ["default"])
    return float(rope.get("rope_theta") or config[older_key] or config["global_rope_theta"])


def _as_bert(tensors: bert.Tensors, config: bert.Config) -> bert.Tensors:
    last = _architecture(config).num_hidden_layers - 1
    found: bert.Tensors = {}
    for name, array in bert.renamed(tensors, _TENSOR_NAMES).items():
        if fused := re.fullmatch(r"(.*)\.attn\.Wqkv\.weight", name):
            parts = zip(("query", "key", "value"), np.array_split(array, 3), strict=True)
            found |= {f"{fused[1]}.attention.self.{part}.weight": each for part, each in parts}
        elif norm := re.fullmatch(r"(?:encoder\.layer\.(\d+)\.attn|final)_norm\.weight", name):
            layer = int(norm[1]) - 1 if norm[1] else last
            found[f"encoder.layer.{layer}.output.LayerNorm.weight"] = array
        else:
            found[name] = array
    return found


MODERNBERT = bert.Family(_architecture, _as_bert)
