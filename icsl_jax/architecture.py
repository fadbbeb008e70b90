"""What decides the shape of a network."""

from dataclasses import dataclass

from icsl_jax.labels import Labels

SPELT_BYTES = 20
"""How much of each word the character CNN of `intent_gating` reads."""
TRANSITIONS = "transitions"
"""The name of a CRF's parameter."""


@dataclass(frozen=True)
class Architecture:
    """Fields are named as in a `transformers` config, and default to BERT-base."""

    vocab_size: int = 30522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12
    hidden_act: str = "gelu"


@dataclass(frozen=True)
class NetworkSpec:
    architecture: Architecture
    labels: Labels
    slot_head: str
    pooling: str
    system: str
