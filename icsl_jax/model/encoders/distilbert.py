"""DistilBERT: BERT under other names, and with no token types."""

from icsl_jax.model.encoders import bert
from icsl_jax.model.spec import Architecture

_CONFIG_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
}
_TENSOR_NAMES = {
    r"^distilbert\.": "",
    r"^transformer\.layer": "encoder.layer",
    "attention.q_lin": "attention.self.query",
    "attention.k_lin": "attention.self.key",
    "attention.v_lin": "attention.self.value",
    "attention.out_lin": "attention.output.dense",
    "sa_layer_norm": "attention.output.LayerNorm",
    "ffn.lin1": "intermediate.dense",
    "ffn.lin2": "output.dense",
    "output_layer_norm": "output.LayerNorm",
}


def _architecture(config: bert.Config) -> Architecture:
    sizes = {usual: config[key] for key, usual in _CONFIG_KEYS.items() if key in config}
    return bert.architecture({**config, **sizes, "type_vocab_size": 0})


DISTILBERT = bert.Family(_architecture, lambda tensors, _: bert.renamed(tensors, _TENSOR_NAMES))
