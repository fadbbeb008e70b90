"""What a method file, or a built-in part, may import. docs/extending.md describes each name."""

import os
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from icsl_jax.config.files import load_config
from icsl_jax.config.keys import Settings
from icsl_jax.config.settings import flatten
from icsl_jax.data import episodes
from icsl_jax.data.augmentation import edit
from icsl_jax.data.background import unrelated as unrelated_requests
from icsl_jax.data.background import with_values as requests_with_values
from icsl_jax.data.batch import Batch
from icsl_jax.data.bio import tags_from_slots
from icsl_jax.data.examples import Example
from icsl_jax.data.features import PerWord
from icsl_jax.data.label_sets import LabelSet
from icsl_jax.data.labels import NO_LABEL, phrases, spelt_out
from icsl_jax.data.record import Slot, Utterance, means_out_of_scope
from icsl_jax.data.slot_priors import SlotPriors
from icsl_jax.data.splits import sample
from icsl_jax.data.synonyms import match_form
from icsl_jax.errors import UserError, list_names
from icsl_jax.inference.custom_decoder import default_decode
from icsl_jax.inference.predictor import Predictor
from icsl_jax.model import pooling
from icsl_jax.model.adapter import weights as adapter
from icsl_jax.model.joint import encode
from icsl_jax.model.pooling import mean_by_utterance, sum_by_utterance, to_pieces
from icsl_jax.model.spec import NetworkSpec, Params, is_head
from icsl_jax.training.loss import Term, joint_loss
from icsl_jax.training.optimizer import default_optimizer, default_schedule
from icsl_jax.training.resolve import resolve_config
from icsl_jax.training.start import Start, Vectors, centred, unit

__all__ = [
    "NO_LABEL",
    "Batch",
    "Example",
    "LabelSet",
    "NetworkSpec",
    "Params",
    "PerWord",
    "Predictor",
    "Settings",
    "Slot",
    "SlotPriors",
    "Start",
    "Term",
    "UserError",
    "Utterance",
    "Vectors",
    "adapter",
    "attention_mask",
    "centred",
    "check",
    "default_decode",
    "default_optimizer",
    "default_schedule",
    "edit",
    "encode",
    "episodes",
    "is_head",
    "joint_loss",
    "list_names",
    "match_form",
    "mean_by_utterance",
    "means_out_of_scope",
    "phrases",
    "requests_with_values",
    "sample",
    "spelt_out",
    "sum_by_utterance",
    "tags_from_slots",
    "to_pieces",
    "unit",
    "unrelated_requests",
]


def attention_mask(batch: Batch) -> Bool[Array, "rows width width"]:
    """Whether two tokens of a row are of the same utterance."""
    return pooling.make_attention_mask(jnp.asarray(batch.segments))


def check(path: str | os.PathLike[str], config: Mapping[str, Any] | None = None) -> None:
    """Raise `UserError` if training with this method file would. It trains and writes nothing.

    `config` is as for `train`, and is the demo's by default.
    """
    from icsl_jax.training.train import prepare  # It imports the parts, which import this.

    values = flatten(load_config("demo") if config is None else config) | {"method.path": path}
    prepare(resolve_config(values))
