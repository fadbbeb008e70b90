"""Running an export with ONNX Runtime. Nothing here imports JAX."""

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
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

_SMALL_BYTES = 50e6


class OnnxRunner:
    compiles, fewest_rows, chunk_characters = False, 1, 10_000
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
        # Left alone it counts the machine's cores, even in a container that has two of them.
        cores = min(hardware.usable_cores(), 8)
        self._on_all_cores = self._for_several = _session(folder, cores)
        self.calls_at_once = 1
        # Whole batches side by side are faster than sharing out each operator, but take a second
        # copy of the weights.
        if cores > 1 and graph.stat().st_size < _SMALL_BYTES:
            self._for_several, self.calls_at_once = _session(folder, 1), cores
        hardware.release_freed_memory()

    def look_inside(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        raise UserError(
            "An export gives only its answers. Inspect the model that it was made from."
        )

    def __call__(self, batches: Iterable[Batch]) -> Iterator[Outputs]:
        """Several start at once, in the background. A lone one would only wait for its thread."""
        # Python's pools take no more work once the main thread has ended.
        if len(given := list(batches)) < 2 or not threading.main_thread().is_alive():
            return map(partial(_run, self._on_all_cores), given)
        threads = _threads(self.calls_at_once, os.getpid())
        return threads.map(partial(_run, self._for_several), given)


def _session(folder: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    try:
        return onnxruntime.InferenceSession(
            folder / model_folder.GRAPH, options, providers=["CPUExecutionProvider"]
        )
    except Exception as error:  # Its errors share no narrower base.
        raise model_folder.damaged(
            folder, f"{model_folder.GRAPH} cannot be read ({error})"
        ) from None


def _run(session: onnxruntime.InferenceSession, batch: Batch) -> Outputs:
    inputs = {"ids": batch.ids, "segments": batch.segments, "starts": batch.starts}
    return tuple(session.run(None, inputs))


@cache
def _threads(count: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it needs its own."""
    return ThreadPoolExecutor(count)
