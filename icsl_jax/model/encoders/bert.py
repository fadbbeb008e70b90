"""BERT's checkpoints, MiniLM's among them. Other families are mapped onto these names."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from icsl_jax.errors import UserError
from icsl_jax.model.spec import BERT_SIZES, Architecture

Config = Mapping[str, Any]
Tensors = dict[str, np.ndarray]


class Family(NamedTuple):
    architecture: Callable[[Config], Architecture]
    as_bert: Callable[[Tensors, Config], Tensors]
    """A checkpoint's tensors as `transformers.BertModel` would hold them."""


def architecture(config: Config) -> Architecture:
    return Architecture(**{name: config[name] for name in BERT_SIZES if name in config})


def require(key: str, value: object, supported: Sequence[object]) -> None:
    """Refuse a config that would be run as another network."""
    if value not in supported:
        raise UserError(
            f"{key} is {value}, which is not supported. Use an encoder with "
            f"{', '.join(map(str, supported))}."
        )


def renamed(tensors: Tensors, patterns: Mapping[str, str]) -> Tensors:
    # The first checkpoints named LayerNorm's parameters as TensorFlow does.
    usual = {r"LayerNorm\.gamma": "LayerNorm.weight", r"LayerNorm\.beta": "LayerNorm.bias"}
    for pattern, spelling in {**usual, **patterns}.items():
        tensors = {re.sub(pattern, spelling, name): array for name, array in tensors.items()}
    return tensors


BERT = Family(architecture, lambda tensors, _: renamed(tensors, {r"^bert\.": ""}))
