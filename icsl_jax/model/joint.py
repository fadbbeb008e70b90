"""The encoder with an intent head and a slot head."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float

from icsl_jax.architecture import Architecture, NetworkSpec
from icsl_jax.batch import Batch
from icsl_jax.model.dense import INITIAL_DEVIATION, Dense, bert_init
from icsl_jax.model.dropout import draw_seeds, dropout
from icsl_jax.model.encoder import Encoder

Params = dict[str, Any]
"""Arrays under paths such as `encoder.layer_0.qkv.kernel`, as model.safetensors holds them."""

TRANSITIONS = "transitions"
HEADS = ("intent_head", "slot_head", TRANSITIONS)


class LogProbabilities(NamedTuple):
    intents: Float[Array, "rows per_row intents"]
    tags: Float[Array, "rows width tags"]
    transitions: Float[Array, "tags+1 tags+1"] | None
    """With these, `tags` are a CRF's scores for each word alone."""


class JointModel(nn.Module):
    architecture: Architecture
    intent_count: int
    tag_count: int
    dropout: float = 0.0
    bfloat16: bool = False
    remat: bool = False
    crf: bool = False

    @nn.compact
    def __call__(self, batch: Batch) -> LogProbabilities:
        rows, width = batch.ids.shape
        seeds = draw_seeds(self, 2)
        encoder = Encoder(
            self.architecture, self.dropout, self.bfloat16, self.remat, name="encoder"
        )
        states = encoder(jnp.asarray(batch.ids), jnp.asarray(batch.segments))
        firsts = jnp.take_along_axis(states.reshape(rows, width, -1), batch.starts[..., None], 1)
        firsts = firsts.reshape(-1, self.architecture.hidden_size)
        pooled = jnp.tanh(Dense(self.architecture.hidden_size, name="pooler")(firsts))
        intents = Dense(self.intent_count, name="intent_head")(
            dropout(pooled, self.dropout, seeds[0])
        )
        tags = Dense(self.tag_count, name="slot_head")(dropout(states, self.dropout, seeds[1]))
        return LogProbabilities(
            nn.log_softmax(intents).reshape(rows, -1, self.intent_count),
            nn.log_softmax(tags).reshape(rows, width, self.tag_count),
            self.param(TRANSITIONS, bert_init, (self.tag_count + 1,) * 2) if self.crf else None,
        )


def make_model(spec: NetworkSpec, **options: Any) -> JointModel:
    # Data with no intents still gets a head of one class, which nothing trains or reads.
    counts = max(1, len(spec.labels.intents)), len(spec.labels.tags)
    return JointModel(spec.architecture, *counts, crf=spec.slot_head == "crf", **options)


def apply(
    model: JointModel, params: Params, batch: Batch, dropout_key: Array | None = None
) -> LogProbabilities:
    """Run the model, with dropout if there is a key."""
    rngs = {} if dropout_key is None else {"dropout": dropout_key}
    return cast(
        LogProbabilities, model.apply({"params": unflatten_dict(params, sep=".")}, batch, rngs=rngs)
    )


def param_shapes(model: JointModel) -> dict[str, tuple[int, ...]]:
    # Layers are alike, and tracing one is much quicker than tracing them all.
    one_layer = model.clone(architecture=replace(model.architecture, num_hidden_layers=1))
    blank = np.zeros((1, 1), np.int32)
    traced = jax.eval_shape(lambda: one_layer.init(jax.random.key(0), Batch(*[blank] * 5)))
    return {
        name.replace("layer_0", f"layer_{layer}"): array.shape
        for name, array in flatten_dict(traced["params"], sep=".").items()
        for layer in range(model.architecture.num_hidden_layers)
    }


def fresh_param(
    name: str, shape: tuple[int, ...], random: np.random.Generator
) -> Float[np.ndarray, "..."]:
    """A parameter as BERT starts it."""
    if name.endswith((".bias", ".scale")):
        return np.full(shape, name.endswith(".scale"), np.float32)
    return random.standard_normal(shape, np.float32) * np.float32(INITIAL_DEVIATION)
