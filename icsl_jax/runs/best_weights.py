"""The weights of the best epoch so far.

A new best waits in a file of its own until a checkpoint has recorded it. Steps after the last
checkpoint are taken again on resuming, perhaps by other code, so their weights must not compete.
"""

import json
from pathlib import Path
from typing import NamedTuple

from icsl_jax.errors import UserError
from icsl_jax.model.spec import Params
from icsl_jax.system import atomic
from icsl_jax.system.tensor_files import (
    DamagedFileError,
    read_metadata,
    read_tensors,
    write_tensors,
)


class BestEpoch(NamedTuple):
    epoch: int
    score: float


class BestWeights:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.path = folder / "best.safetensors"
        self._pending = folder / "best.pending.safetensors"

    def save(self, params: Params, best: BestEpoch) -> None:
        record = json.dumps({"epoch": best.epoch, "merit": best.score})
        with atomic.replacing(self._pending) as partial:
            write_tensors(partial, params, {"best": record})

    def settle(self, epoch: int) -> None:
        """Keep the weights of the epoch that the latest checkpoint calls the best, or none at 0."""
        try:
            if _record(self._pending).epoch == epoch:
                self._pending.replace(self.path)
        except DamagedFileError:
            pass  # Either there is none, or `load` will find that the epoch is missing.
        self._pending.unlink(missing_ok=True)
        if not epoch:
            self.path.unlink(missing_ok=True)

    def load(self, epoch: int | None = None) -> tuple[Params, BestEpoch]:
        try:
            best = _record(self.path)
            if epoch not in (None, best.epoch):
                raise DamagedFileError(f"{self.path.name} is of epoch {best.epoch}, not {epoch}")
            return read_tensors(self.path), best
        except DamagedFileError as error:
            raise UserError(
                f"The best weights in {self._folder} are missing or damaged: {error}. Restore "
                f"them, or delete {self._folder.parent} to train from the start."
            ) from None


def _record(path: Path) -> BestEpoch:
    try:
        record = json.loads(read_metadata(path)["best"])
        return BestEpoch(record["epoch"], record["merit"])
    except (KeyError, ValueError):
        raise DamagedFileError(f"{path.name} does not say which epoch it is of") from None
