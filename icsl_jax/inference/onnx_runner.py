"""Running an export with ONNX Runtime. Nothing here imports JAX."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime

from icsl_jax import hardware
from icsl_jax.architecture import TRANSITIONS
from icsl_jax.batch import Batch
from icsl_jax.inference import saved_model


class OnnxRunner:
    compiles = False
    fewest_rows = 1

    def __init__(self, folder: Path, spec: saved_model.ModelSpec, batch_size: int | None) -> None:
        self.most_rows = batch_size or 8
        self.transitions = None
        if spec.slot_head == "crf":
            stored = saved_model.read_description(folder).get(TRANSITIONS, [])
            if np.shape(stored) != (len(spec.labels.tags) + 1,) * 2:
                raise saved_model.damaged(folder, f"{saved_model.DESCRIPTION} lacks the CRF")
            self.transitions = np.array(stored, np.float32)
        options = onnxruntime.SessionOptions()
        # Left alone it counts the machine's cores, even in a container that has two of them.
        options.intra_op_num_threads = min(hardware.usable_cores(), 8)
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(
                folder / saved_model.GRAPH, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Its errors share no narrower base.
            raise saved_model.damaged(
                folder, f"{saved_model.GRAPH} cannot be read ({error})"
            ) from None
        hardware.release_freed_memory()

    def __call__(self, batches: Iterable[Batch]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in batches:
            inputs = {"ids": batch.ids, "segments": batch.segments, "starts": batch.starts}
            intents, tags = self._session.run(None, inputs)
            yield intents, tags
