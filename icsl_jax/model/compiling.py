"""Compiling any program that runs the network, so that all of a run's get the same options."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax

_USUAL = {
    # XLA stops at 256 bits unless told. A CPU without AVX-512 ignores this, as does a GPU.
    "xla_cpu_prefer_vector_width": 512,
    # Hosts would share the tuning of kernels, and wait for one that has no need to compile.
    "xla_gpu_shard_autotuning": False,
}
_DETERMINISTIC = {"xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0}
_asking: list[bool] = []
"""Of each run under way. It is the process's and not a thread's, as dev is scored on another."""


@contextmanager
def deterministic(is_asked: bool) -> Iterator[None]:
    """`train.deterministic`, for all that runs inside."""
    _asking.append(is_asked)
    try:
        yield
    finally:
        _asking.remove(is_asked)


def options(is_deterministic: bool = False) -> dict[str, Any]:
    return _USUAL | (_DETERMINISTIC if is_deterministic else {})


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Of a function whose first argument is static, under the options in force at each call."""
    usual, exact = (
        jax.jit(function, static_argnums=0, compiler_options=options(each))
        for each in (False, True)
    )
    return lambda *given, **named: (exact if any(_asking) else usual)(*given, **named)
