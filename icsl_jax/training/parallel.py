"""Spreading the step over devices: `jit` for one, `pmap` for a host's, `shard_map` across hosts."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from icsl_jax.data.batch import Batch
from icsl_jax.errors import UserError
from icsl_jax.system.hardware import COMPILER_OPTIONS
from icsl_jax.training.recipe import Recipe
from icsl_jax.training.step import State, StepInputs, train_step

AXIS = "devices"
Tree = TypeVar("Tree")
_DETERMINISTIC_OPTIONS = {"xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0}


def replicate(tree: Tree) -> Tree:
    """A copy of host arrays on every device. All hosts must give the same."""
    everywhere = _sharding()
    return jax.tree.map(
        lambda array: jax.make_array_from_callback(
            np.shape(array), everywhere, np.asarray(array).__getitem__
        ),
        tree,
    )  # type: ignore[no-any-return]


def to_host(tree: Tree) -> Tree:
    """Replicated arrays as NumPy. On a CPU they are views, so drop them before the next step."""
    return jax.tree.map(lambda array: np.asarray(array.addressable_data(0)), tree)  # type: ignore[no-any-return]


def shard(batch: Batch, accumulation: int) -> Batch:
    """This host's rows, split evenly among its devices and each device's accumulation steps."""
    devices = jax.local_device_count()
    is_pmapped = devices > 1 and jax.process_count() == 1
    leading = (devices, accumulation) if is_pmapped else (devices * accumulation,)
    parts = jax.tree.map(lambda array: array.reshape(*leading, -1, *array.shape[1:]), batch)
    if jax.process_count() == 1:
        return parts
    return jax.tree.map(partial(jax.make_array_from_process_local_data, _sharding(AXIS)), parts)


def compile_step(
    recipe: Recipe, state: State, microbatches: Batch, inputs: StepInputs
) -> jax.stages.Compiled:
    """The train step for arguments of these shapes. It reuses its input state's memory."""
    step: Any
    if jax.device_count() == 1:
        step = jax.jit(partial(train_step, recipe, None), donate_argnums=0)
    elif jax.process_count() == 1:
        step = jax.pmap(
            partial(train_step, recipe, AXIS),
            AXIS,
            in_axes=(None, 0, None),
            out_axes=None,
            donate_argnums=0,
        )
    else:
        # Across hosts pmap copies each donated array on every call. This is what it does inside.
        whole, by_device = PartitionSpec(), PartitionSpec(AXIS)
        mapped = jax.shard_map(
            partial(train_step, recipe, AXIS),
            mesh=_sharding().mesh,
            in_specs=(whole, by_device, whole),
            out_specs=whole,
            check_vma=False,
        )
        step = jax.jit(mapped, donate_argnums=0)
    options = COMPILER_OPTIONS | (
        _DETERMINISTIC_OPTIONS if recipe.config.train.deterministic else {}
    )
    compiled: jax.stages.Compiled = step.lower(state, microbatches, inputs).compile(options)
    return compiled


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


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.devices()), AXIS), PartitionSpec(*axes))
