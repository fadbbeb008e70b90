"""Running the network on every local device."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from icsl_jax.data.batch import Batch
from icsl_jax.inference.batching import Outputs
from icsl_jax.inference.custom_code import make_model, with_decoder, with_scope
from icsl_jax.inference.predictor import Predictor
from icsl_jax.model import compiling
from icsl_jax.model.dense import uses_bfloat16
from icsl_jax.model.joint import (
    JointModel,
    apply,
    encode_texts,
    head_logits,
    param_shapes,
    scope_features,
)
from icsl_jax.model.spec import TRANSITIONS, ModelSpec, Params, Shapes
from icsl_jax.recipe import Recipe
from icsl_jax.storage import model_folder
from icsl_jax.storage.prepared import read_prepared


def forward(model: JointModel, params: Params, batch: Batch, texts: Any = None) -> Outputs:
    output = apply(model, params, batch, texts=texts)
    pooled, tags = output.encoded.pooled.astype(np.float32), output.tags
    if model.custom.scores_scope:
        features = jax.numpy.concatenate([output.intent_logits, pooled], -1)
    else:
        features = scope_features(model.spec, output.encoded, batch)
    rest = (tags, params.get(TRANSITIONS), output.extra) if model.custom.decodes else tags
    return output.intents, rest, features, pooled


@compiling.jit
def _inside(model: JointModel, params: Params, batch: Batch, texts: Any) -> tuple[jax.Array, ...]:
    encoded = apply(model, params, batch, texts=texts).encoded
    states = jax.numpy.stack(encoded.layers or (encoded.states,))
    return *head_logits(model, params, encoded, batch)[:2], states


_forward, _encode_texts = compiling.jit(forward), compiling.jit(encode_texts)


class JaxRunner:
    compiles, chunk_characters, calls_at_once = True, 100_000, 1

    def __init__(self, model: JointModel, params: Params, batch_size: int | None = None) -> None:
        devices = jax.local_devices()
        mesh = Mesh(np.array(devices), "rows")
        self.transitions = jax.device_get(params.get(TRANSITIONS))
        self.fewest_rows = len(devices)
        self.most_rows = len(devices) * (batch_size or (8 if devices[0].platform == "cpu" else 128))
        if model.bfloat16 and model.spec.system != "intent_gating":
            params = {name: _rounded_once(name, array) for name, array in params.items()}
        self._by_row = NamedSharding(mesh, PartitionSpec("rows"))
        self.shapes: Shapes | None = {name: array.shape for name, array in params.items()}
        params = jax.device_put(params, NamedSharding(mesh, PartitionSpec()))
        texts = _encode_texts(model, params) if model.custom.heads and model.custom.texts else None
        self._forward = partial(_forward, model, params, texts=texts)
        self._inside = partial(_inside, model, params, texts=texts)

    def look_inside(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return jax.device_get(self._inside(batch))

    def __call__(self, batches: Iterable[Batch], pooled: bool = False) -> Iterator[Outputs]:
        """With the `pooled` vectors last. The next batch runs while the caller reads this one."""
        running = None
        for batch in batches:
            is_spread = self.fewest_rows > 1  # `jit` itself places a batch sooner on one device.
            started = self._forward(jax.device_put(batch, self._by_row) if is_spread else batch)
            finished, running = running, started if pooled else started[:-1]
            if finished is not None:
                yield jax.device_get(finished)
        if running is not None:
            yield jax.device_get(running)


def load_jax(
    folder: Path,
    spec: ModelSpec,
    precision: str = "float32",
    batch_size: int | None = None,
    trust_code: bool = False,
) -> Predictor:
    spec, network, shapes = load_network(folder, spec, trust_code)
    network = replace(network, bfloat16=uses_bfloat16(precision))
    return Predictor(spec, JaxRunner(network, model_folder.read_params(folder, shapes), batch_size))


def load_network(
    folder: Path, spec: ModelSpec, trust_code: bool
) -> tuple[ModelSpec, JointModel, Shapes]:
    """What a model folder describes, with any code of its own, and the shapes of its weights."""
    if not spec.custom:
        network = JointModel(spec.network)
        return spec, network, param_shapes(network)
    method, settings = model_folder.read_method(folder, spec, trust_code)
    recipe = read_prepared(folder, Recipe.of(method.parts, settings))
    shapes, (spec, network) = spec.custom.shapes, make_model(spec, recipe)
    with recipe.running("make_heads"):
        spec = with_scope(with_decoder(spec, network, recipe), recipe)
        return spec, network, {**param_shapes(network), **shapes}


def _rounded_once(name: str, array: np.ndarray) -> np.ndarray:
    """The encoder's kernels in bfloat16, which they would otherwise be cast to on every call."""
    is_product = name.startswith("encoder.") and name.endswith(".kernel")
    return array.astype(jax.numpy.bfloat16) if is_product else array
