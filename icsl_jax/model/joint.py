"""The encoder with an intent head and a slot head."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float

from icsl_jax.architecture import SPELT_BYTES, TRANSITIONS, Architecture, NetworkSpec
from icsl_jax.batch import Batch
from icsl_jax.model import pooling
from icsl_jax.model.dense import INITIAL_DEVIATION, Dense, bert_init
from icsl_jax.model.dropout import draw_seeds, dropout
from icsl_jax.model.encoder import Encoder
from icsl_jax.model.recurrent import IntentGating, MixedBlstm

Params = dict[str, Any]
"""Arrays under paths such as `encoder.layer_0.qkv.kernel`, as model.safetensors holds them."""

HEADS = ("intent_head", "slot_head", TRANSITIONS)


class LogProbabilities(NamedTuple):
    intents: Float[Array, "rows per_row intents"]
    """For a set of intents, each one's log-odds."""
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
    multi: bool = False
    pooling: str = "first"
    system: str = "bert"

    @nn.compact
    def __call__(self, batch: Batch) -> LogProbabilities:
        rows, width = batch.ids.shape
        seeds = draw_seeds(self, 2)
        pooled, states = self._features(jax.tree.map(jnp.asarray, batch))
        intents = Dense(self.intent_count, name="intent_head")(
            dropout(pooled, self.dropout, seeds[0])
        )
        tags = Dense(self.tag_count, name="slot_head")(dropout(states, self.dropout, seeds[1]))
        return LogProbabilities(
            (intents if self.multi else nn.log_softmax(intents)).reshape(
                rows, -1, self.intent_count
            ),
            nn.log_softmax(tags).reshape(rows, width, self.tag_count),
            self.param(TRANSITIONS, bert_init, (self.tag_count + 1,) * 2) if self.crf else None,
        )

    @property
    def frozen(self) -> tuple[str, ...]:
        """How the names start of the parameters that training leaves alone."""
        return ("encoder.",) if self.system == "frozen_blstm" else ()

    @nn.nowrap
    def _features(self, batch: Any) -> tuple[Float[Array, "sequences _"], Float[Array, "pieces _"]]:
        """What the intent head reads, and what the slot head reads."""
        size = self.architecture
        if self.system == "intent_gating":
            return IntentGating(size, self.dropout, name="encoder")(batch)
        rate = 0.0 if self.frozen else self.dropout
        layers = Encoder(size, rate, self.bfloat16, self.remat, name="encoder")(
            batch.ids, batch.segments
        )
        if self.system == "frozen_blstm":
            return MixedBlstm(self.dropout, name="recurrent")(jax.lax.stop_gradient(layers), batch)
        if self.pooling == "mean":
            return pooling.mean(layers[-1], batch), layers[-1]
        firsts = pooling.at_columns(layers[-1], batch.starts)
        return jnp.tanh(Dense(size.hidden_size, name="pooler")(firsts)), layers[-1]


def make_model(spec: NetworkSpec, **options: Any) -> JointModel:
    # Data with no intents still gets a head of one class, which nothing trains or reads.
    return JointModel(
        spec.architecture,
        max(1, len(spec.labels.intent_outputs)),
        len(spec.labels.tags),
        crf=spec.slot_head == "crf",
        multi=spec.labels.is_multi,
        pooling=spec.pooling,
        system=spec.system,
        **options,
    )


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
    batch = Batch(
        blank, blank, blank, blank, blank, spellings=np.zeros((1, 1, SPELT_BYTES), np.uint8)
    )
    traced = jax.eval_shape(lambda: one_layer.init(jax.random.key(0), batch))
    return {
        name.replace("layer_0", f"layer_{layer}"): array.shape
        for name, array in flatten_dict(traced["params"], sep=".").items()
        for layer in range(model.architecture.num_hidden_layers)
    }


def fresh_param(
    name: str, shape: tuple[int, ...], random: np.random.Generator, by_fan_in: bool = False
) -> Float[np.ndarray, "..."]:
    """A parameter as BERT starts it, or at the size that a network trained from nothing needs."""
    if name.endswith(("bias", ".scale")):
        return np.full(shape, name.endswith(".scale"), np.float32)
    inputs = shape[-1] if name.endswith(".embedding") else math.prod(shape[:-1])
    deviation = inputs**-0.5 if by_fan_in else INITIAL_DEVIATION
    return random.standard_normal(shape, np.float32) * np.float32(deviation)
