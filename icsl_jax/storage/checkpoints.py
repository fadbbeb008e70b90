"""What a run resumes from: the latest Orbax checkpoint, and the best epoch's weights."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Float, Int

from icsl_jax.errors import UserError
from icsl_jax.model.spec import WORD_EMBEDDINGS, Params
from icsl_jax.storage import migrations
from icsl_jax.system import atomic
from icsl_jax.system.checksums import (
    DamagedFileError,
    arrays_crc32,
    read_metadata,
    read_tensors,
    write_tensors,
)
from icsl_jax.system.write_errors import NO_ROOM, no_room_in, writing

Tree = TypeVar("Tree")
Arrays = dict[str, np.ndarray]
BEST, IDS = "best.safetensors", "token_ids"


class Embeddings(NamedTuple):
    """Only some tokens' embeddings are trained and stored. A resumed run may train more."""

    ids: Int[np.ndarray, " used"]
    """In increasing order."""
    pretrained: Float[np.ndarray, "vocabulary hidden"]

    def stored_ids(self, stored: Arrays, run: Path) -> Int[np.ndarray, " stored"]:
        """Those of a checkpoint, or of the best weights."""
        if IDS in stored:
            return stored[IDS]
        rows = stored.get(WORD_EMBEDDINGS, stored.get(f"state.params.{WORD_EMBEDDINGS}"))
        return self.ids[migrations.stored_ids(np.asarray(rows), self.pretrained[self.ids], run)]

    def widened(self, rows: np.ndarray, ids: np.ndarray, initial: np.ndarray) -> np.ndarray:
        """Stored rows of the table or of its moments, among the `initial` rows of other tokens."""
        array = np.array(initial)
        array[np.isin(self.ids, ids)] = rows
        return array


def latest_step(folder: Path) -> int:
    """0 if there is none. Orbax gives a checkpoint its plain number once it is whole."""
    return max((int(path.name) for path in folder.glob("*") if path.name.isdigit()), default=0)


class Checkpoints:
    """States go in and out as host arrays, so restoring does not need the devices that saved."""

    def __init__(self, folder: Path, embeddings: Embeddings) -> None:
        self._folder, self._as_typed, self._embeddings = folder.resolve(), folder, embeddings

    def save(self, step: int, state: Any, notes: Mapping[str, Any]) -> None:
        """After a run's last step, `state` is `None`."""
        import orbax.checkpoint as ocp

        arrays = _by_path({"state": state, IDS: self._embeddings.ids, **notes})
        arrays["checksum"] = np.array(arrays_crc32(arrays), np.uint32)
        try:
            with self._manager() as manager:
                manager.save(step, args=ocp.args.PyTreeSave(arrays))
        except (OSError, ValueError) as error:
            cause = NO_ROOM.get(no_room_in(error) or 0, str(error)[:300])
            raise UserError(
                f"The checkpoint of step {step} could not be written in {self._as_typed}: {cause}. "
                "Any earlier checkpoint is kept. Free some disk space, and repeat the command to "
                "resume."
            ) from None

    def read(self, step: int, state_names: Collection[str] = ()) -> Arrays:
        """The state and the notes, under dotted names. Hold the run's lock."""
        import orbax.checkpoint as ocp

        try:
            with self._manager() as manager:
                stored = _by_path(manager.restore(step, args=ocp.args.PyTreeRestore()))
        except Exception as error:  # Orbax and TensorStore raise all kinds, this one included.
            raise self._damaged(step, str(error)[:300]) from None
        stored = migrations.upgrade_checkpoint(stored, step, state_names, self._as_typed.parent)
        if (checksum := stored.pop("checksum")) is not None and checksum != arrays_crc32(stored):
            raise self._damaged(step, "it does not match its checksum.")
        return stored

    def restore(self, step: int, like: Tree) -> tuple[Tree, Arrays]:
        """The state, in the structure of `like`, and the notes. New tokens keep `like`'s rows."""
        wanted = _by_path({"state": like})
        stored = self.read(step, wanted)
        if not any(path.startswith("state.") for path in stored):
            return like, stored
        ids = self._embeddings.stored_ids(stored, self._as_typed.parent)
        for path, leaf in wanted.items():
            if WORD_EMBEDDINGS in path and path in stored and stored[path].shape != leaf.shape:
                with suppress(ValueError, IndexError):  # Its shape is refused below.
                    stored[path] = self._embeddings.widened(stored[path], ids, leaf)
            if path not in stored or stored[path].shape != leaf.shape:
                raise self._damaged(step, f"it has no array {path} of shape {leaf.shape}.")
        leaves = [stored.pop(path) for path in wanted]
        if extra := [path for path in stored if path.startswith("state.")]:
            raise self._damaged(step, f"it has an array {extra[0]}, which this code does not make.")
        return jax.tree.unflatten(jax.tree.structure(like), leaves), stored

    def _damaged(self, step: int, cause: str) -> UserError:
        return UserError(
            f"The checkpoint {self._folder / str(step)} is damaged, or is from other code: "
            f"{cause}\nDelete {self._folder} to train from the start."
        )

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


def _by_path(tree: Any) -> Arrays:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


class BestEpoch(NamedTuple):
    epoch: int
    score: float


class BestWeights:
    """A new best waits in a file of its own until a checkpoint has recorded it.

    Steps after the last checkpoint are taken again on resuming, perhaps by other code, so their
    weights must not compete.
    """

    def __init__(self, folder: Path, embeddings: Embeddings) -> None:
        self._folder, self._embeddings, self.path = folder, embeddings, folder / BEST
        self._pending = folder / "best.pending.safetensors"

    def save(self, params: Params, best: BestEpoch) -> None:
        record = json.dumps({"epoch": best.epoch, "merit": best.score})
        with writing(self._folder), atomic.replacing(self._pending) as partial:
            write_tensors(partial, params | {IDS: self._embeddings.ids}, {"best": record})

    def settle(self, epoch: int) -> None:
        """Keep the weights of the epoch that the latest checkpoint calls the best, or none at 0."""
        if self._is_pending(epoch):
            self._pending.replace(self.path)
        self._pending.unlink(missing_ok=True)
        if not epoch:
            self.path.unlink(missing_ok=True)

    def _is_pending(self, epoch: int) -> bool:
        try:
            return _record(self._pending).epoch == epoch
        except DamagedFileError:
            return False  # Either there is none, or `load` will find that the epoch is missing.

    def load(self, epoch: int) -> tuple[Params, BestEpoch]:
        (params, best), embeddings = self.read(epoch), self._embeddings
        initial = embeddings.pretrained[embeddings.ids]
        ids = embeddings.stored_ids(params, self._folder.parent)
        params.pop(IDS, None)
        table = embeddings.widened(params[WORD_EMBEDDINGS], ids, initial)
        return params | {WORD_EMBEDDINGS: table}, best

    def read(self, epoch: int) -> tuple[Arrays, BestEpoch]:
        path = self._pending if self._is_pending(epoch) else self.path
        try:
            best = _record(path)
            if epoch != best.epoch:
                raise DamagedFileError(f"{path.name} is of epoch {best.epoch}, not {epoch}")
            return read_tensors(path), best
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
