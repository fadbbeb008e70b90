"""Spreading the step over devices: `jit` for one, `pmap` for a host's, `shard_map` across hosts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool

from icsl_jax.data.batch import Batch
from icsl_jax.errors import UserError
from icsl_jax.model import compiling
from icsl_jax.training.param_layout import SMALL, is_unallocated_zeros
from icsl_jax.training.step import State, StepInputs, TrainFns, train_steps

AXIS = "devices"
Tree = TypeVar("Tree")


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def replicate(tree: Tree) -> Tree:
    """A copy of host arrays on every device. All hosts must give the same."""
    everywhere = _sharding()

    def placed(array: Any) -> jax.Array:
        if is_unallocated_zeros(array) and array.size > SMALL:  # Each shape compiles a kernel.
            return jax.numpy.zeros(array.shape, array.dtype, device=everywhere)
        parts = np.asarray(array).__getitem__
        return jax.make_array_from_callback(np.shape(array), everywhere, parts)

    return jax.tree.map(placed, tree)  # type: ignore[no-any-return]


def to_host(tree: Tree, copy: bool = False) -> Tree:
    """Replicated arrays as NumPy. A CPU gives views: `copy` them, or drop them before a step."""
    convert = np.array if copy and jax.default_backend() == "cpu" else np.asarray
    return jax.tree.map(lambda array: convert(array.addressable_data(0)), tree)  # type: ignore[no-any-return]


def on_own_devices(tree: Tree) -> Tree:
    """Replicated arrays as this host's alone, so that it can compute without the others."""
    own = _sharding(devices=jax.local_devices())
    return jax.tree.map(
        lambda array: jax.make_array_from_single_device_arrays(
            array.shape, own, [shard.data for shard in array.addressable_shards]
        ),
        tree,
    )  # type: ignore[no-any-return]


def on_any_host(flag: bool) -> Bool[Array, ""]:
    own = np.full(jax.local_device_count(), flag)
    flags = jax.make_array_from_process_local_data(_sharding(AXIS), own)
    return jax.jit(jax.numpy.any, out_shardings=_sharding())(flags)


def shard(batches: Batch, accumulation: int) -> Batch:
    """Each step's rows on this host, split evenly among its devices and their microbatches."""
    devices = jax.local_device_count()
    is_pmapped = devices > 1 and jax.process_count() == 1
    leading = (devices, accumulation) if is_pmapped else (devices * accumulation,)
    parts = jax.tree.map(
        lambda array: array.reshape(len(array), *leading, -1, *array.shape[2:]), batches
    )
    if jax.process_count() == 1:
        return parts
    by_device = _sharding(None, AXIS)
    return jax.tree.map(partial(jax.make_array_from_process_local_data, by_device), parts)


def compile_steps(
    fns: TrainFns, state: State, batches: Batch, inputs: StepInputs, count: int
) -> jax.stages.Compiled:
    """`train_steps` for arguments of these shapes. It reuses its input state's memory."""
    steps = parallelize(fns.as_compiled(), tuple(jax.devices()), jax.process_count())
    compiled: jax.stages.Compiled = steps.lower(state, batches, inputs, count).compile(
        compiler_options(fns)
    )
    return compiled


# JAX keeps what it has traced and compiled for as long as the function lives.
@lru_cache(maxsize=4)
def parallelize(fns: TrainFns, devices: tuple[Any, ...], hosts: int) -> Any:
    if len(devices) == 1:
        return jax.jit(partial(train_steps, fns, None), donate_argnums=0)
    steps = partial(train_steps, fns, AXIS)
    if hosts == 1:
        in_axes = (None, 1, None, None)
        return jax.pmap(
            steps, AXIS, in_axes=in_axes, out_axes=None, donate_argnums=0, devices=devices
        )
    # Across hosts pmap copies each donated array on every call. This is what it does inside.
    whole, by_device = PartitionSpec(), PartitionSpec(None, AXIS)
    mapped = jax.shard_map(
        steps,
        mesh=_sharding(devices=devices).mesh,
        in_specs=(whole, by_device, whole, whole),
        out_specs=whole,
        check_vma=False,
    )
    return jax.jit(mapped, donate_argnums=0)


def compiler_options(fns: TrainFns) -> dict[str, Any]:
    return compiling.options(fns.config.train.deterministic)


@contextmanager
def explaining_out_of_memory() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "out of memory" not in str(error).lower():
            raise
        raise UserError(
            f"The device ran out of memory ({str(error).splitlines()[0]}). Split each batch with "
            "--config.train.accumulation=4, or recompute activations with "
            "--config.train.remat=true. The run resumes with either."
        ) from None


def _sharding(*axes: str | None, devices: Sequence[Any] = ()) -> NamedSharding:
    return NamedSharding(Mesh(np.array(devices or jax.devices()), AXIS), PartitionSpec(*axes))
