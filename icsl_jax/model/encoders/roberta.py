"""RoBERTa, XLM-R and CamemBERT: BERT, but positions count from just after the padding id."""

from dataclasses import replace

from icsl_jax.model.encoders import bert
from icsl_jax.model.spec import Architecture

_POSITIONS = "embeddings.position_embeddings.weight"


def _first_position(config: bert.Config) -> int:
    return config.get("pad_token_id", 1) + 1


def _architecture(config: bert.Config) -> Architecture:
    size = bert.architecture(config)
    positions = size.max_position_embeddings - _first_position(config)
    return replace(size, max_position_embeddings=positions)


def _as_bert(tensors: bert.Tensors, config: bert.Config) -> bert.Tensors:
    tensors = bert.renamed(tensors, {r"^(roberta|camembert)\.": ""})
    if _POSITIONS in tensors:
        tensors[_POSITIONS] = tensors[_POSITIONS][_first_position(config) :]
    return tensors


ROBERTA = bert.Family(_architecture, _as_bert)
