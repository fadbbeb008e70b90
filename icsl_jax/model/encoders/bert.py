"""BERT's checkpoints, MiniLM's among them. Other families are mapped onto these names."""

import re
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from icsl_jax.model.spec import Architecture

Config = Mapping[str, Any]
Tensors = dict[str, np.ndarray]


class Family(NamedTuple):
    architecture: Callable[[Config], Architecture]
    as_bert: Callable[[Tensors, Config], Tensors]
    """A checkpoint's tensors as `transformers.BertModel` would hold them."""


def architecture(config: Config) -> Architecture:
    names = (field.name for field in fields(Architecture))
    return Architecture(**{name: config[name] for name in names if name in config})


def renamed(tensors: Tensors, patterns: Mapping[str, str]) -> Tensors:
    # The first checkpoints named LayerNorm's parameters as TensorFlow does.
    usual = {r"LayerNorm\.gamma": "LayerNorm.weight", r"LayerNorm\.beta": "LayerNorm.bias"}
    for pattern, spelling in {**usual, **patterns}.items():
        tensors = {re.sub(pattern, spelling, name): array for name, array in tensors.items()}
    return tensors


BERT = Family(architecture, lambda tensors, _: renamed(tensors, {r"^bert\.": ""}))
