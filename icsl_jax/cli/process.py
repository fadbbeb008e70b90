"""Settings for the whole process, which a command may make but a library may not."""

import ctypes
import hashlib
import os
import platform

from platformdirs import user_cache_path

from icsl_jax import hardware

CACHE_BYTES = 2 * 2**30


def tune() -> None:
    """Call before JAX is imported. What the user has set in the environment stands."""
    # Machines can share a home folder, and code compiled for one CPU may not run on another.
    cpu = hashlib.sha256(" ".join(hardware.cpu_features()).encode()).hexdigest()[:8]
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(user_cache_path("icsl_jax") / "compiled" / cpu),
        # A size limit also turns on the lock that lets several runs share the cache.
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(CACHE_BYTES),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "TRANSFORMERS_VERBOSITY": "error",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    if platform.libc_ver()[0] == "glibc" and not os.environ.get("NOMALLOPT"):
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    """XLA frees its scratch buffer after each step. Unless malloc keeps it, each page faults anew."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8  # From glibc's malloc.h.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(trim_threshold, -1)
    mallopt(mmap_max, 0)
    mallopt(arena_max, 1)
