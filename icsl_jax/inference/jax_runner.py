"""Running the network on every local device."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from icsl_jax.data.batch import Batch
from icsl_jax.inference.batching import Outputs
from icsl_jax.model.dense import uses_bfloat16
from icsl_jax.model.joint import (
    JointModel,
    apply,
    apply_heads,
    make_model,
    param_shapes,
    scope_features,
)
from icsl_jax.model.spec import TRANSITIONS, ModelSpec, Params, Shapes
from icsl_jax.storage import model_folder
from icsl_jax.system.hardware import COMPILER_OPTIONS


@partial(jax.jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _forward(model: JointModel, params: Params, batch: Batch) -> tuple[jax.Array, ...]:
    output = apply(model, params, batch)
    features = scope_features(model.spec, output.encoded, batch)
    return output.intents, output.tags, features, output.encoded.pooled.astype(np.float32)


@partial(jax.jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _inside(model: JointModel, params: Params, batch: Batch) -> tuple[jax.Array, ...]:
    encoded = apply(model, params, batch).encoded
    states = jax.numpy.stack(encoded.layers or (encoded.states,))
    return *apply_heads(model, params, encoded, batch), states


class JaxRunner:
    compiles = True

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
        self._forward, self._inside = (partial(run, model, params) for run in (_forward, _inside))

    def look_inside(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return jax.device_get(self._inside(batch))

    def __call__(self, batches: Iterable[Batch], pooled: bool = False) -> Iterator[Outputs]:
        """With the `pooled` vectors last. The next batch runs while the caller reads this one."""
        running = None
        for batch in batches:
            started = self._forward(jax.device_put(batch, self._by_row))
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
) -> JaxRunner:
    network, shapes = load_network(folder, spec, trust_code)
    network = replace(network, bfloat16=uses_bfloat16(precision))
    return JaxRunner(network, model_folder.read_params(folder, shapes), batch_size)


def load_network(folder: Path, spec: ModelSpec, trust_code: bool) -> tuple[JointModel, Shapes]:
    """What a model folder describes, and the shapes of the weights that it needs."""
    if not spec.own_heads:
        network = JointModel(spec.network)
        return network, param_shapes(network)
    method, settings = model_folder.read_own_method(folder, spec, trust_code)
    network = make_model(spec.network, method, settings)
    with method.running("make_heads"):
        return network, param_shapes(network)


def _rounded_once(name: str, array: np.ndarray) -> np.ndarray:
    """The encoder's kernels in bfloat16, which they would otherwise be cast to on every call."""
    is_product = name.startswith("encoder.") and name.endswith(".kernel")
    return array.astype(jax.numpy.bfloat16) if is_product else array
