"""Settings for the whole process, which a command may make but a library may not.

What the user has already set in the environment stands.
"""

import hashlib
import os
import sys

from platformdirs import user_cache_path

from icsl_jax import hardware

CACHE_BYTES = 2 * 2**30
_HUGE_PAGES = "glibc.malloc.hugetlb"


def restart_with_huge_pages() -> None:
    """XLA maps its scratch memory anew for each step, and in small pages the faults are slow.

    glibc reads the switch only as a process starts, so this one replaces itself.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    if sys.platform == "linux" and _HUGE_PAGES not in tunables:
        tunables = f"{tunables}:{_HUGE_PAGES}=1".removeprefix(":")
        os.execve(
            sys.executable,
            [sys.executable, *sys.orig_argv[1:]],
            os.environ | {"GLIBC_TUNABLES": tunables},
        )


def configure_libraries() -> None:
    """Turn the compilation cache on and `transformers`' chatter off, before either is imported."""
    # Machines can share a home folder, and code compiled for one CPU may not run on another.
    cpu = hashlib.sha256(" ".join(hardware.cpu_features()).encode()).hexdigest()[:8]
    defaults = {
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "TRANSFORMERS_VERBOSITY": "error",
    }
    # A cache of the user's gets no limit: JAX cannot evict entries that were written without one.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        defaults["JAX_COMPILATION_CACHE_DIR"] = str(user_cache_path("icsl_jax") / "compiled" / cpu)
        # A size limit also turns on the lock that lets several runs share the cache.
        defaults["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(CACHE_BYTES)
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
