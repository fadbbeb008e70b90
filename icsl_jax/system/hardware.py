"""The machine itself, without JAX."""

import ctypes
import os
import platform
from functools import cache
from pathlib import Path

from icsl_jax.errors import UserError

_DRIVER = "libcuda.so.1"


@cache
def _cpu_info() -> dict[str, str]:
    path = Path("/proc/cpuinfo")
    first_core = path.read_text().split("\n\n")[0] if path.exists() else ""
    pairs = (line.partition(":") for line in first_core.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def cpu_name() -> str:
    return _cpu_info().get("model name") or platform.processor() or platform.machine()


def cpu_features() -> list[str]:
    return sorted(_cpu_info().get("flags", _cpu_info().get("Features", "")).split())


def cpu_has_bfloat16() -> bool:
    return "avx512_bf16" in cpu_features()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def nvidia_gpus() -> list[str]:
    """The visible GPUs, as `CUDA_VISIBLE_DEVICES` names them.

    The driver is asked, since WSL2 has no /dev/nvidiaN, and a container may list too many.
    """
    count = _count_gpus()
    if names := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return [name.strip() for name in names.split(",")][:count]
    return [str(number) for number in range(count)]


def nvidia_gpu_uuids() -> list[str]:
    """Of the visible GPUs. Their numbers can differ from one process to the next."""
    found = []
    for number in range(_count_gpus()):
        driver, device, uuid = ctypes.CDLL(_DRIVER), ctypes.c_int(), ctypes.create_string_buffer(16)
        # The second version tells the slices of one card apart.
        if driver.cuDeviceGet(ctypes.byref(device), number) or driver.cuDeviceGetUuid_v2(
            uuid, device
        ):
            raise UserError(f"NVIDIA's driver does not identify GPU {number}. Check nvidia-smi.")
        found.append(uuid.raw.hex())
    return found


def _count_gpus() -> int:
    count = ctypes.c_int(0)
    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        return 0
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def release_freed_memory() -> None:
    """Give back what loading, compiling or saving freed. glibc would keep hundreds of megabytes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
