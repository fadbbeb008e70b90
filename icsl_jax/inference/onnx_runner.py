"""Running an export with ONNX Runtime. Nothing here imports JAX."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime

from icsl_jax.data.batch import Batch
from icsl_jax.errors import UserError
from icsl_jax.inference.batching import Outputs
from icsl_jax.model.spec import TRANSITIONS, ModelSpec, Shapes
from icsl_jax.storage import model_folder
from icsl_jax.system import hardware
from icsl_jax.system.checksums import file_crc32


class OnnxRunner:
    compiles = False
    fewest_rows = 1
    shapes: Shapes | None = None

    def __init__(self, folder: Path, spec: ModelSpec, batch_size: int | None) -> None:
        self.most_rows = batch_size or 8
        self.transitions = None
        description, graph = model_folder.read_description(folder), folder / model_folder.GRAPH
        if description["graph_crc32"] not in (None, file_crc32(graph)):
            raise model_folder.damaged(folder, f"{graph.name} does not match its checksum")
        if spec.network.has_transitions:
            stored = description.get(TRANSITIONS, [])
            if np.shape(stored) != (len(spec.labels.tags) + 1,) * 2:
                raise model_folder.damaged(folder, f"{model_folder.DESCRIPTION} lacks the CRF")
            self.transitions = np.array(stored, np.float32)
        options = onnxruntime.SessionOptions()
        # Left alone it counts the machine's cores, even in a container that has two of them.
        options.intra_op_num_threads = min(hardware.usable_cores(), 8)
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Its errors share no narrower base.
            raise model_folder.damaged(
                folder, f"{model_folder.GRAPH} cannot be read ({error})"
            ) from None
        hardware.release_freed_memory()

    def look_inside(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        raise UserError(
            "An export gives only its answers. Inspect the model that it was made from."
        )

    def __call__(self, batches: Iterable[Batch]) -> Iterator[Outputs]:
        for batch in batches:
            inputs = {"ids": batch.ids, "segments": batch.segments, "starts": batch.starts}
            yield tuple(self._session.run(None, inputs))
