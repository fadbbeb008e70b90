"""The whole network: how it runs, and what parameters it has and starts from.

`apply` takes word embeddings through the backbone to the heads for intents and slots.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float

from icsl_jax.data.batch import Batch
from icsl_jax.data.examples import SPELT_BYTES
from icsl_jax.data.features import Features
from icsl_jax.model import pooling
from icsl_jax.model.dense import INITIAL_DEVIATION, Dense
from icsl_jax.model.encoders.transformer import Encoder
from icsl_jax.model.heads import Encoded, Heads
from icsl_jax.model.recurrent import IntentGating, MixedBlstm
from icsl_jax.model.sentence_pooler import SentencePooler
from icsl_jax.model.spec import TRANSITIONS, WORD_EMBEDDINGS, NetworkSpec, Params, Shapes

HeadOutputs = tuple[
    Float[Array, "rows per_row intents"], Float[Array, "rows width tags"], dict[str, Array]
]


class Output(struct.PyTreeNode):
    intents: Float[Array, "rows per_row intents"]
    """Log-probabilities or, with `multi_intent`, each intent's own log-odds."""
    tags: Float[Array, "rows width tags"]
    """Log-probabilities. With `transitions`, they are a CRF's scores for each word alone."""
    transitions: Float[Array, "tags+1 tags+1"] | None
    encoded: Encoded
    extra: dict[str, Array]
    """What a method's heads return after the logits."""
    intent_logits: Float[Array, "rows per_row intents"]
    multi_intent: bool = struct.field(pytree_node=False)


@dataclass(frozen=True, eq=False)
class CustomLayers:
    """What a method adds to the network. `jit` knows it by identity, as it cannot be hashed."""

    heads: Callable[[], nn.Module] | None = None
    features: Features | None = None
    """Those of a text of one word, for their shapes."""
    texts: Batch | None = None
    adapt: Callable[[Params, int, Array, Batch], Array] | None = None
    decodes: bool = False
    scores_scope: bool = False


_NONE = CustomLayers()


@dataclass(frozen=True)
class JointModel:
    spec: NetworkSpec
    dropout: float = 0.0
    bfloat16: bool = False
    remat: bool = False
    custom: CustomLayers = _NONE
    logit_offsets: tuple[float, ...] = ()
    """In training, they are added to the intents' logits."""

    @property
    def heads(self) -> nn.Module:
        if self.custom.heads:
            return self.custom.heads()
        spec, sizes = self.spec, len(self.spec.labels.set_sizes)
        intents, tags = spec.num_intents, spec.num_tags
        return Heads(intents, tags, self.dropout, spec.intent_head, sizes, spec.scales)


def apply(
    model: JointModel,
    params: Params,
    batch: Batch,
    dropout_key: Array | None = None,
    words: Float[Array, "rows width hidden"] | None = None,
    texts: Float[Array, "texts pooled"] | None = None,
) -> Output:
    """Run the model, with dropout if there is a key.

    `words` replace the tokens' embeddings, and `texts` is what `encode_texts` gave.
    """
    batch = jax.tree.map(jnp.asarray, batch)
    encoded = _encode(model, params, batch, dropout_key, words)
    return head_outputs(model, params, encoded._replace(texts=texts), batch, dropout_key)


def encode(spec: NetworkSpec, params: Params, batch: Batch) -> Encoded:
    """All below the heads, in float32 and without dropout."""
    return _encode(JointModel(spec), params, batch)


def _encode(
    model: JointModel,
    params: Params,
    batch: Batch,
    dropout_key: Array | None = None,
    words: Float[Array, "rows width hidden"] | None = None,
) -> Encoded:
    batch = jax.tree.map(jnp.asarray, batch)
    if words is None:
        words = jnp.take(params[WORD_EMBEDDINGS], batch.ids, axis=0)
    encoded: Encoded = _call(Backbone(model), params, dropout_key, words, batch, params)
    return encoded


def encode_texts(
    model: JointModel,
    params: Params,
    dropout_key: Array | None = None,
    embed: Callable[[np.ndarray], Array] | None = None,
) -> Float[Array, "texts pooled"] | None:
    if (batch := model.custom.texts) is None:
        return None
    words = embed(batch.ids) if embed else None
    key = None if dropout_key is None else jax.random.fold_in(dropout_key, 1)
    return _encode(model, params, batch, key, words).pooled[:, 0]


class Backbone(nn.Module):
    """All below the heads: the encoder and its pooling, or a recurrent baseline."""

    model: JointModel

    @nn.compact
    def __call__(
        self, words: Float[Array, "rows width hidden"], batch: Any, params: Params
    ) -> Encoded:
        """`params` are the whole model's, for a method's `adapt`."""
        model, spec, hook = self.model, self.model.spec, self.model.custom.adapt

        def adapt(layer: int, flat: Array) -> Array:
            assert hook
            return hook(params, layer, flat.reshape(*batch.ids.shape, -1), batch).reshape(
                flat.shape
            )

        inputs = batch.segments, batch.is_context, hook and adapt
        encoder = partial(Encoder, spec.architecture, bfloat16=model.bfloat16, remat=model.remat)
        x, layers = words.reshape(-1, words.shape[-1]), []
        if spec.system == "intent_gating":
            gating = IntentGating(spec.architecture, model.dropout, name="encoder")
            pooled, states = gating(x, batch)
        elif spec.system == "frozen_blstm":
            layers = encoder(dropout=0.0, name="encoder")(x, *inputs)
            pooled, states = MixedBlstm(model.dropout, name="recurrent")(layers, batch)
        else:
            layers = encoder(dropout=model.dropout, name="encoder")(x, *inputs)
            states = layers[-1]
            if spec.pooling == "mean":
                pooled = pooling.mean(states, batch)
            elif spec.pooling == "sentence":
                pooled = SentencePooler(spec.sentence, name="pooler")(states, batch)
            else:
                firsts = pooling.at_columns(states, batch.starts)
                pooled = jnp.tanh(Dense(states.shape[-1], name="pooler")(firsts))
        return jax.tree.map(
            lambda flat: flat.reshape(len(words), -1, flat.shape[-1]),
            Encoded(pooled, states, tuple(layers)),
        )


def call_heads(
    model: JointModel, params: Params, encoded: Encoded, batch: Batch, key: Array | None = None
) -> Any:
    """Whatever they return."""
    # A GPU would otherwise round the float32 of a method's own layers to TensorFloat-32.
    with jax.default_matmul_precision("highest"):
        return _call(model.heads, params, key, encoded, batch)


def head_logits(
    model: JointModel, params: Params, encoded: Encoded, batch: Batch, key: Array | None = None
) -> HeadOutputs:
    """Heads that score no tags leave them all equal."""
    intents, tags, *extra = call_heads(model, params, encoded, batch, key)
    if tags is None:
        tags = jnp.zeros((*batch.ids.shape, model.spec.num_tags))
    return intents, tags, extra[0] if extra else {}


def head_outputs(
    model: JointModel, params: Params, encoded: Encoded, batch: Batch, key: Array | None = None
) -> Output:
    logits, tags, extra = head_logits(model, params, encoded, batch, key)
    if model.logit_offsets:
        logits += np.array(model.logit_offsets, np.float32)[None, None]
    is_multi = model.spec.labels.is_multi
    intents = logits if is_multi else nn.log_softmax(logits)
    transitions = params[TRANSITIONS] if model.spec.slot_head == "crf" else None
    return Output(intents, nn.log_softmax(tags), transitions, encoded, extra, logits, is_multi)


def head_shapes(model: JointModel, width: int, per_row: int) -> HeadOutputs:
    def outputs() -> HeadOutputs:
        params = flatten_dict(init_heads(model, jax.random.key(0)).get("params", {}), sep=".")
        batch = blank_batch(model, 1, width, per_row)
        return head_logits(model, params, blank_encoded(model, batch), batch)

    shapes: HeadOutputs = jax.eval_shape(outputs)
    return shapes


def scope_features(
    spec: NetworkSpec, encoded: Encoded, batch: Batch
) -> Float[Array, "rows per_row features"]:
    """The vector that out-of-scope detection compares with train."""
    top = encoded.layers[-spec.scope_layers :] or (encoded.states,)
    states = jnp.stack(top).mean(0, jnp.float32)
    flat, sentence = states.reshape(-1, states.shape[-1]), spec.sentence
    pooled = pooling.by_mode(flat, batch, sentence.modes[0], sentence.skipped)
    return pooled.reshape(*batch.starts.shape, -1)


def _call(module: nn.Module, params: Params, dropout_key: Array | None, *inputs: Any) -> Any:
    rngs = {} if dropout_key is None else {"dropout": dropout_key}
    return module.apply({"params": unflatten_dict(params, sep=".")}, *inputs, rngs=rngs)


def with_new_params(
    model: JointModel, given: Params, seed: int, from_nothing: bool = False
) -> Params:
    """`given`, and a random start for each of the model's other parameters."""
    params = dict(given)
    if model.custom.heads:
        heads = flatten_dict(init_heads(model, jax.random.key(seed)).get("params", {}), sep=".")
        params |= {name: np.array(array) for name, array in heads.items()}
    random = np.random.default_rng(seed)
    for name, shape in sorted(param_shapes(model).items()):
        if name not in params:
            by_fan_in = from_nothing or name.startswith("recurrent.")
            params[name] = new_param(name, shape, random, by_fan_in)
    return params


def new_param(
    name: str, shape: tuple[int, ...], random: np.random.Generator, by_fan_in: bool = False
) -> Float[np.ndarray, "..."]:
    """A parameter as BERT starts it, or at the size that a network trained from nothing needs."""
    if name.endswith(("bias", ".scale")):
        return np.full(shape, name.endswith(".scale"), np.float32)
    inputs = shape[-1] if name.endswith(".embedding") else math.prod(shape[:-1])
    deviation = inputs**-0.5 if by_fan_in else INITIAL_DEVIATION
    return random.standard_normal(shape, np.float32) * np.float32(deviation)


def param_shapes(model: JointModel) -> Shapes:
    spec = model.spec
    heads = jax.eval_shape(lambda: init_heads(model, jax.random.key(0))).get("params", {})
    return {
        WORD_EMBEDDINGS: (spec.architecture.vocab_size, spec.architecture.word_size),
        **_trace_backbone(spec)[1],
        **{name: array.shape for name, array in flatten_dict(heads, sep=".").items()},
        **({TRANSITIONS: (spec.num_tags + 1,) * 2} if spec.has_transitions else {}),
    }


def init_heads(model: JointModel, key: Array) -> dict[str, Any]:
    """The heads' variables, as their own Flax initialisers start them."""
    batch = blank_batch(model)
    return dict(model.heads.init(key, blank_encoded(model, batch), batch))


def blank_batch(model: JointModel, rows: int = 1, width: int = 1, per_row: int = 1) -> Batch:
    """One sequence a row, on which modules are traced for their parameters and shapes."""
    tokens, places = np.zeros((rows, width), np.int32), np.zeros((rows, per_row), np.int32)
    extra = None
    if features := model.custom.features:
        extra = {k: np.broadcast_to(v, places.shape + v.shape) for k, v in features[0].items()}
        extra |= {k: np.broadcast_to(v, tokens.shape + v.shape[1:]) for k, v in features[1].items()}
    spellings = np.zeros((rows, width, SPELT_BYTES), np.uint8)
    batch = Batch(tokens, tokens + 1, tokens, places, places, None, None, spellings, tokens == 0)
    on_device: Batch = jax.tree.map(jnp.asarray, batch._replace(extra=extra))
    return on_device


def blank_encoded(model: JointModel, batch: Batch) -> Encoded:
    """Zeros in the shapes that the backbone would give for this batch."""
    (pooled, states, layers, _), _ = _trace_backbone(model.spec)
    tokens, depth, texts = batch.ids.shape, model.spec.num_layers + 1, model.custom.texts
    return Encoded(
        jnp.zeros((*batch.starts.shape, pooled.shape[-1])),
        jnp.zeros((*tokens, states.shape[-1])),
        tuple(jnp.zeros((*tokens, each.shape[-1])) for each in layers[:1] * depth),
        None if texts is None else jnp.zeros((len(texts.ids), pooled.shape[-1])),
    )


@lru_cache(maxsize=16)
def _trace_backbone(spec: NetworkSpec) -> tuple[Encoded, Shapes]:
    # Layers are alike, and tracing one is much quicker than tracing them all.
    one_layer = replace(spec, architecture=replace(spec.architecture, num_hidden_layers=1))
    words = np.zeros((1, 1, spec.architecture.word_size), np.float32)
    model = JointModel(one_layer)
    init = Backbone(model).init_with_output
    encoded, variables = jax.eval_shape(
        lambda: init(jax.random.key(0), words, blank_batch(model), {})
    )
    return encoded, {
        name.replace("layer_0", f"layer_{layer}"): array.shape
        for name, array in flatten_dict(variables["params"], sep=".").items()
        for layer in range(spec.num_layers)
    }
