"""What a run needs in order to resume: the latest Orbax checkpoint, and the best weights so far."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file

from icsl_jax import atomic
from icsl_jax.errors import UserError
from icsl_jax.inference.saved_model import write_tensors
from icsl_jax.model.joint import Params


class Checkpoints:
    """States go in and out as host arrays, so restoring does not need the devices that saved."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._best = self._folder / "best.safetensors"

    def latest_step(self) -> int:
        """0 if there is none. Orbax gives a checkpoint its plain number once it is whole."""
        return max(
            (int(path.name) for path in self._folder.glob("*") if path.name.isdigit()), default=0
        )

    def save(self, step: int, tree: Any) -> None:
        import orbax.checkpoint as ocp

        try:
            with self._manager() as manager:
                manager.save(step, args=ocp.args.PyTreeSave(_by_path(tree)))
        except (OSError, ValueError) as error:
            raise UserError(
                f"The checkpoint of step {step} could not be written in {self._folder}: "
                f"{str(error)[:300]}\nAny earlier checkpoint is kept. Free some disk space, and "
                "repeat the command to resume."
            ) from None

    def restore(self, step: int, like: Any) -> Any:
        import orbax.checkpoint as ocp

        try:
            with self._manager() as manager:
                stored = manager.restore(step, args=ocp.args.PyTreeRestore())
            return jax.tree.unflatten(
                jax.tree.structure(like), [stored[path] for path in _by_path(like)]
            )
        except (OSError, ValueError, KeyError) as error:
            raise UserError(
                f"The checkpoint {self._folder / str(step)} is damaged: {str(error)[:300]}\n"
                f"Delete {self._folder} to train from the start."
            ) from None

    def offer_best(self, params: Params, epoch: int, merit: float) -> None:
        """Keep these weights unless better ones are kept. The later of two equals wins.

        The merit is stored in the weights' own file, so the two agree wherever a run was killed.
        """
        if not self._best.exists() or merit >= self._best_record()["merit"]:
            with atomic.replacing(self._best) as partial:
                write_tensors(
                    partial, params, {"best": json.dumps({"epoch": epoch, "merit": merit})}
                )

    def best(self) -> tuple[Params, int]:
        """The best weights and their epoch."""
        return load_file(self._best), self._best_record()["epoch"]

    def _best_record(self) -> Any:
        with safe_open(self._best, framework="numpy") as stored:
            return json.loads(stored.metadata()["best"])

    def _manager(self) -> Any:
        import orbax.checkpoint as ocp

        self._folder.mkdir(exist_ok=True)
        lead_alone = ocp.options.MultiprocessingOptions(
            active_processes={0}, barrier_sync_key_prefix="lead"
        )
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1,
            create=False,
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
            multiprocessing_options=lead_alone,
        )
        # Weights are nearly incompressible, so compression would only cost time.
        handler = ocp.PyTreeCheckpointHandler(
            use_compression=False, multiprocessing_options=lead_alone
        )
        return ocp.CheckpointManager(self._folder, options=options, item_handlers=handler)


def _by_path(tree: Any) -> dict[str, np.ndarray]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
