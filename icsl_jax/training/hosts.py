"""Several hosts. The first, the lead, alone reads and writes the run folder."""

import os
from collections.abc import Sequence
from dataclasses import fields
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import Shaped

from icsl_jax.data.examples import Examples
from icsl_jax.errors import UserError
from icsl_jax.system import hardware
from icsl_jax.training import launchers
from icsl_jax.training.progress import Timeline

Tree = TypeVar("Tree")
Item = TypeVar("Item")
HEARTBEAT_SECONDS = 30
_USAGE = "Give all of --coordinator HOST:PORT, --num-processes N and --process-id (0 to N - 1)."


def join(
    coordinator: str | None = None, count: int | None = None, index: int | None = None
) -> None:
    """Join the other hosts, if the arguments or a launcher's environment say that there are any."""
    is_explicit = count is not None or index is not None
    if not is_explicit and not launchers.has_peers(os.environ):
        if coordinator is not None:
            raise UserError(_USAGE)
        return
    if is_explicit and not (coordinator and ":" in coordinator and index in range(count or 0)):
        raise UserError(_USAGE)
    is_loopback = coordinator and coordinator.startswith(("127.", "localhost:", "[::1]"))
    # This service would swallow the SIGTERM with which a scheduler ends a job.
    jax.config.update("jax_enable_preemption_service", False)
    # As in COMPILER_OPTIONS, but for every program. Only process 0 writes JAX's compilation cache,
    # so on a second run the others would wait a day for its share of the tuning.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_shard_autotuning=false {os.environ.get('XLA_FLAGS', '')}"
    gpus = [] if is_explicit or "JAX_LOCAL_DEVICE_IDS" in os.environ else hardware.nvidia_gpus()
    try:
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            launchers.own_gpus(os.environ, len(gpus)) if gpus else None,
            cluster_detection_method="deactivate" if is_explicit else None,
            # JAX would listen on every interface, even for a coordinator on loopback.
            coordinator_bind_address=coordinator if is_loopback else None,
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
        )
    except ValueError as error:
        raise UserError(f"The other hosts cannot be found: {error} {_USAGE}") from None


def is_lead() -> bool:
    return jax.process_index() == 0


def from_lead(tree: Tree) -> Tree:
    """The lead's arrays, on every host."""
    if jax.process_count() == 1:
        return tree
    return jax.tree.map(multihost_utils.broadcast_one_to_all, tree)  # type: ignore[no-any-return]


def can_agree_after(step: int, timeline: Timeline) -> bool:
    """On whether to stop. That makes several hosts wait, so they do it only as an epoch ends."""
    return jax.process_count() == 1 or timeline.ends_epoch(step)


def own_shard(items: Sequence[Item]) -> Sequence[Item]:
    host, count = jax.process_index(), jax.process_count()
    return items[len(items) * host // count : len(items) * (host + 1) // count]


def gather_examples(shard: Examples) -> Examples:
    """Every host's shard, in order, on every host."""
    if jax.process_count() == 1:
        return shard
    return Examples(*jax.tree.map(_concatenate, [getattr(shard, f.name) for f in fields(shard)]))


def _concatenate(shard: Shaped[np.ndarray, "shard ..."]) -> Shaped[np.ndarray, "all ..."]:
    sizes = multihost_utils.process_allgather(np.int32(len(shard)))
    padded = np.resize(shard, (sizes.max(), *shard.shape[1:]))
    shards = multihost_utils.process_allgather(padded)
    return np.concatenate([each[:size] for each, size in zip(shards, sizes, strict=True)])


def check_agreement(fingerprint: str) -> None:
    if jax.process_count() > 1:
        fingerprints = multihost_utils.process_allgather(
            np.frombuffer(fingerprint.encode(), np.uint8)
        )
        if (fingerprints != fingerprints[:1]).any():
            raise UserError(
                "The hosts differ in their config, data, encoder or code. Give each the same "
                "command and files."
            )


def wait_for_all() -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("finished")
