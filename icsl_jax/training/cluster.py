"""Finding the other processes that a launcher has started, and sharing the GPUs among them."""

import json
import logging
import os
import re
from collections.abc import Mapping, Sequence

import jax

from icsl_jax.errors import UserError
from icsl_jax.system import hardware

logger = logging.getLogger(__name__)
HEARTBEAT_SECONDS = 30
_USAGE = "Give all of --coordinator HOST:PORT, --num-processes N and --process-id (0 to N - 1)."
_FIRST_PORT, _PORTS = 61440, 4096
"""Those that JAX picks from."""
_EXCHANGE_MILLISECONDS = 300_000


def join(
    coordinator: str | None = None, count: int | None = None, index: int | None = None
) -> None:
    """Join the other hosts, if the arguments or a launcher's environment say that there are any."""
    env = os.environ
    if count is not None or index is not None:
        if not (coordinator and ":" in coordinator and index in range(count or 0)):
            raise UserError(_USAGE)
    elif not has_peers(env):
        if coordinator is not None:
            raise UserError(_USAGE)
        return
    elif "OMPI_COMM_WORLD_SIZE" in env and "OMPI_MCA_orte_hnp_uri" not in env:
        # This is Open MPI 5, which JAX either does not know or needs mpi4py for.
        count, index = int(env["OMPI_COMM_WORLD_SIZE"]), int(env["OMPI_COMM_WORLD_RANK"])
        coordinator = coordinator or env.get("JAX_COORDINATOR_ADDRESS") or open_mpi_address(env)
    is_loopback = coordinator and coordinator.startswith(("127.", "localhost:", "[::1]"))
    # This service would swallow the SIGTERM with which a scheduler ends a job.
    jax.config.update("jax_enable_preemption_service", False)
    # As in compiling.py, but for every program. Only process 0 writes JAX's compilation cache,
    # so on a second run the others would wait a day for its share of the tuning.
    env["XLA_FLAGS"] = f"--xla_gpu_shard_autotuning=false {env.get('XLA_FLAGS', '')}"
    try:
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            cluster_detection_method=None if count is None else "deactivate",
            # JAX would listen on every interface, even for a coordinator on loopback.
            coordinator_bind_address=coordinator if is_loopback else None,
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
        )
    except ValueError as error:
        raise UserError(f"The other hosts cannot be found: {error} {_USAGE}") from None
    _take_own_gpus()


def has_peers(env: Mapping[str, str]) -> bool:
    """Whether `srun` or Open MPI's `mpirun` started others too. `sbatch` alone sets neither."""
    return any(
        int(env.get(name, "1")) > 1 for name in ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE")
    )


def open_mpi_address(env: Mapping[str, str]) -> str:
    """The job's name holds the host and the process of `mpirun`, as in `prterun-node1-6158@1`."""
    advice = "Add --coordinator HOST:PORT, with the host of rank 0 and a free port."
    if not (job := re.fullmatch(r"\w+-(.+)-(\d+)@(\d+)", env.get("PMIX_NAMESPACE", ""))):
        raise UserError(f"Open MPI does not say where its first process is. {advice}")
    host, own = job[1], env.get("PMIX_HOSTNAME", job[1])
    port = env.get("JAX_COORDINATOR_PORT") or _FIRST_PORT + (int(job[2]) + int(job[3])) % _PORTS
    if env.get("OMPI_COMM_WORLD_LOCAL_SIZE") == env["OMPI_COMM_WORLD_SIZE"]:
        return f"127.0.0.1:{port}"
    if env["OMPI_COMM_WORLD_RANK"] == "0" and own.partition(".")[0] != host.partition(".")[0]:
        raise UserError(f"mpirun is on {host}, but its first process is on {own}. {advice}")
    return f"{host}:{port}"


def _take_own_gpus() -> None:
    """JAX would take the one whose number is the process's rank on its node, whatever it sees."""
    is_settled = "JAX_LOCAL_DEVICE_IDS" in os.environ or os.environ.get("JAX_PLATFORMS") == "cpu"
    index, seen = _exchange([] if is_settled else hardware.nvidia_gpu_uuids())
    shares = share_gpus(seen)
    unused = len({gpu for gpus in seen for gpu in gpus}) - sum(map(len, shares))
    if unused and index == 0:
        logger.warning("Every process needs as many GPUs, which leaves %d unused.", unused)
    if shares[index]:
        jax.config.update("jax_cuda_visible_devices", ",".join(map(str, shares[index])))


def _exchange(own: list[str]) -> tuple[int, list[list[str]]]:
    """This process's number, and what each has given."""
    # JAX's public collectives would first fix each process's devices.
    from jax._src.distributed import global_state

    client = global_state.client
    assert client
    client.key_value_set(f"icsl/gpus/{global_state.process_id}", json.dumps(own))
    client.wait_at_barrier("icsl/gpus", _EXCHANGE_MILLISECONDS)
    by_key = dict(client.key_value_dir_get("icsl/gpus/"))
    given = [json.loads(by_key[f"icsl/gpus/{index}"]) for index in range(len(by_key))]
    return global_state.process_id, given


def share_gpus(seen: Sequence[Sequence[str]]) -> list[list[int]]:
    """From the GPUs that each process sees, the places in its list of those that are its own.

    All get as many, and no GPU goes to two. Those that see the fewest choose first.
    """
    shares: list[list[int]] = [[] for _ in seen]
    choosing = sorted((len(gpus), process) for process, gpus in enumerate(seen) if gpus)
    if not choosing:
        return shares
    for each in range(choosing[0][0], 0, -1):
        taken: set[str] = set()
        for _, process in choosing:
            free = [place for place, gpu in enumerate(seen[process]) if gpu not in taken]
            shares[process] = free[:each]
            taken.update(seen[process][place] for place in shares[process])
        if len(taken) == each * len(choosing):
            return shares
    left_out = next(process for _, process in choosing if not shares[process])
    raise UserError(
        f"Other processes need every GPU that process {left_out} sees. Start at most one process "
        "for each GPU, or set JAX_PLATFORMS=cpu to train without them."
    )
