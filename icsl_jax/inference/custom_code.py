"""A model with the hooks of its method that act in prediction too."""

import math
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from icsl_jax.data.batch import Batch
from icsl_jax.data.features import context_reader, feature_reader
from icsl_jax.data.padding import in_own_rows
from icsl_jax.data.record import Utterance
from icsl_jax.inference.custom_decoder import CustomDecoder
from icsl_jax.model.joint import CustomLayers, JointModel, head_shapes
from icsl_jax.model.spec import MODEL_HOOKS, ModelSpec, NetworkSpec, Params
from icsl_jax.recipe import Hook, Recipe
from icsl_jax.rejection.scope import CustomScope

_SIZES = ((61, 3), (67, 5))
"""Two widths, each with its utterances in a row. An output's axes are told by following them."""


class IntentOutput(NamedTuple):
    """What `in_scope_score` is given of one utterance."""

    intents: Float[np.ndarray, " intents"]
    intent_logits: Float[np.ndarray, " intents"]
    pooled: Float[np.ndarray, " pooled"]


def make_model(spec: ModelSpec, recipe: Recipe) -> tuple[ModelSpec, JointModel]:
    """The model as it predicts, and `spec` with the method's further inputs."""
    network, aligner = spec.network, spec.aligner
    if not recipe.hooks(*MODEL_HOOKS):
        return spec, JointModel(network)
    if network.system == "intent_gating":
        for hook in recipe.hooks("context", "adapt"):
            raise hook.mistake(f"{hook.name} needs a transformer, which intent_gating lacks.")
    texts, heads, blank = recipe.hook("make_texts"), recipe.hook("make_heads"), None
    if hooks := recipe.hooks("features"):
        aligner = aligner.replace(features=(read := feature_reader(hooks, network)))
        blank = read(Utterance("a"), [(0, 1)])
    if hooks := recipe.hooks("context"):
        aligner = aligner.replace(context=context_reader(hooks))
    layers = CustomLayers(
        heads and partial(heads, network),
        blank,
        _texts(spec, texts) if texts else None,
        partial(_adapt, recipe.hooks("adapt")) if recipe.hooks("adapt") else None,
        decodes=bool(recipe.hook("decode")),
        scores_scope=bool(recipe.hook("in_scope_score")),
    )
    return replace(spec, aligner=aligner), JointModel(network, custom=layers)


def _adapt(hooks: list[Hook], params: Params, layer: int, states: Array, batch: Batch) -> Array:
    for hook in hooks:
        with jax.default_matmul_precision("highest"):
            changed = hook(params, layer, states, batch)
        if getattr(changed, "shape", None) != states.shape:
            raise hook.mistake("adapt must return the states, in the shape that it was given.")
        states = changed.astype(states.dtype)
    return states


def with_scope(spec: ModelSpec, recipe: Recipe) -> ModelSpec:
    if not (hook := recipe.hook("in_scope_score")):
        return spec
    scope = spec.scope if isinstance(spec.scope, CustomScope) else CustomScope(np.ones(1))
    return replace(spec, scope=replace(scope, score=partial(_score, hook, spec.network)))


def _score(hook: Hook, spec: NetworkSpec, features: Float[np.ndarray, " features"]) -> float:
    logits, pooled = np.split(features.astype(np.float64), [spec.num_intents])
    score = hook(IntentOutput(spec.labels.kind.from_logits(logits), logits, pooled), spec)
    number = np.asarray(score).item() if np.shape(score) == () else None
    if not (isinstance(number, Real) and math.isfinite(number)):
        raise hook.mistake(f"in_scope_score must return one finite number, not {score!r:.60}.")
    return float(number)


def with_decoder(spec: ModelSpec, model: JointModel, recipe: Recipe) -> ModelSpec:
    if not (hook := recipe.hook("decode")):
        return spec
    with recipe.running("make_heads"):
        narrow, wide = (head_shapes(model, *size)[2] for size in _SIZES)
    axes = {}
    for name in narrow:
        sizes = list(zip(narrow[name].shape, wide[name].shape, strict=True))
        widths, places = zip(*_SIZES, strict=True)
        axes[name] = count = sizes.count(widths)
        if sizes[1 : 1 + max(count, 1)] != ([widths] * count or [places]):
            raise hook.mistake(
                f"decode cannot be given one utterance's part of the heads' output {name}. Its "
                "first axes must be rows and then per_row, or rows and then width once or more."
            )
    return replace(spec, decoder=CustomDecoder(hook, spec.network, axes), slot_priors=None)


def _texts(spec: ModelSpec, hook: Hook) -> Batch:
    """A row for each."""
    texts = hook(spec.network)
    if not (texts and isinstance(texts, list | tuple) and all(isinstance(t, str) for t in texts)):
        raise hook.mistake(f"make_texts must return a list of texts, not {texts!r:.60}.")
    windows = []
    for text in texts:
        if len(found := spec.aligner.align(Utterance(text)).windows) != 1:
            raise hook.mistake(
                f"make_texts gave {text[:60]!r}, which is blank or longer than data.max_length."
            )
        windows += found
    return in_own_rows(windows)
