"""The `icsl` command: how its process starts and ends. A verb is imported only when it is run."""

import argparse
import atexit
import gc
import hashlib
import io
import logging
import os
import signal
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from platformdirs import user_cache_path

from icsl_jax.cli.flags import parse
from icsl_jax.cli.terminal import Escaping, escape_tracebacks, show_messages
from icsl_jax.errors import UserError, printable_json, printable_lines
from icsl_jax.system import hardware
from icsl_jax.system.write_errors import NO_ROOM, WriteError

_MODULES = {"distil": "train", "check": "data", "convert": "data"}
_MODULES |= dict.fromkeys(("serve", "evaluate", "score"), "predict")
"""Where a verb is, if not in a module of its name."""
_RUNNING_MODELS = ("train", "distil", "predict", "evaluate", "calibrate", "export", "serve")
CACHE_BYTES = 2 * 2**30
MOST_CORES_FOR_ONE_HEAP = 8
"""Threads that share a heap share its lock."""
_HUGE_PAGES = {"hugetlb": 1}
# One heap that never shrinks by itself. Cached small chunks would stop freed blocks from merging.
_ONE_HEAP = {"arena_max": 1, "mmap_max": 0, "trim_threshold": 2**40, "tcache_count": 0, "mxfast": 0}


def main(*verb: str) -> NoReturn:
    """Run this process's command line, as if `verb` came first in it."""
    escape_tracebacks()
    with redirect_stderr(Escaping(sys.stderr)):
        options = parse([*verb, *sys.argv[1:]])
    # The Hub's client would report each of its tries before our one message.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if options.verb in _RUNNING_MODELS or (options.verb == "compare" and options.data):
        is_training = options.verb in ("train", "distil")
        # An export runs without XLA, so a restart would only cost it time.
        if not Path(getattr(options, "model", ""), "model.onnx").is_file():
            restart_with_tuned_malloc(is_training)
        configure_libraries(is_training)
    if options.verb == "study":
        # Ending as on Ctrl-C lets it cancel its cells.
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGINT))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON is always UTF-8, and a terminal that lacks a character gets its escape.
        is_json = getattr(options, "json", False)
        sys.stdout.reconfigure(encoding="utf-8" if is_json else None, errors="backslashreplace")
    _leave(run(options))


def run(options: argparse.Namespace) -> int:
    """Run one command, and return its exit status."""
    show_messages()
    escape = printable_json if getattr(options, "json", False) else printable_lines
    try:
        with redirect_stdout(Escaping(sys.stdout, escape)):
            module = import_module(f"icsl_jax.cli.{_MODULES.get(options.verb, options.verb)}")
            status = getattr(module, f"run_{options.verb}")(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(printable_lines(f"error: {_explain(error)}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        resumes = options.verb in ("train", "distil", "study")
        print("Stopped. The same command resumes." if resumes else "Stopped.", file=sys.stderr)
        return 130
    return status or 0


def _explain(error: UserError | OSError) -> str:
    if isinstance(error, UserError) or not error.strerror:
        return str(error)
    if error.errno in NO_ROOM:
        return str(WriteError(error.filename or "The output", error.errno))
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."


def _leave(status: int) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:  # It has been reported, and Python would try again on its way out.
        os._exit(status or 2)
    jax = sys.modules.get("jax")
    # An orderly exit would crash a compilation that Ctrl-C has left running, or wait for the
    # other hosts, which are waiting for this one.
    if jax and (status == 130 or (status and jax.distributed.is_initialized())):
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def restart_with_tuned_malloc(is_training: bool) -> None:
    """XLA frees its scratch memory after each step, and getting it back from the kernel is slow.

    glibc reads its settings only as a process starts, so this one replaces itself.
    """
    given = os.environ.get("GLIBC_TUNABLES", "")
    if sys.platform != "linux":
        return
    if "glibc.malloc." in given:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        return
    is_small = hardware.usable_cores() <= MOST_CORES_FOR_ONE_HEAP
    wants_one_heap = is_training and is_small and not hardware.nvidia_gpus()
    settings = _HUGE_PAGES | (_ONE_HEAP if wants_one_heap else {})
    tunables = [given, *(f"glibc.malloc.{name}={value}" for name, value in settings.items())]
    # A Ctrl-C waits until the new process is back here, as a starting Python prints a traceback.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    os.execve(
        sys.executable,
        [sys.executable, *sys.orig_argv[1:]],
        os.environ | {"GLIBC_TUNABLES": ":".join(filter(None, tunables))},
    )


def _ignore_closed_loop(unraisable: "sys.UnraisableHookArgs") -> None:
    """TensorStore's other writes report to an event loop that the first failure has closed."""
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def configure_libraries(is_training: bool) -> None:
    """Turn the compilation cache on and `transformers`' chatter off, before either is imported.

    A command may do so, but not the library. What the user has set in the environment stands.
    """
    # JAX's modules are a million objects, which each full collection would go through.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Machines can share a home folder, and code compiled for one CPU may not run on another.
    cpu = hashlib.sha256(" ".join(hardware.cpu_features()).encode()).hexdigest()[:8]
    defaults = {
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "TRANSFORMERS_VERBOSITY": "error",
    }
    # A program that cannot be stored or read is compiled again, and the results are the same.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if is_training:
        # When a checkpoint fails, which gets our message, Orbax's tasks each log a traceback too.
        for name in ("asyncio", "absl"):
            logging.getLogger(name).addFilter(lambda record: not record.exc_info)
        sys.unraisablehook = _ignore_closed_loop
    else:
        # JAX would reserve 75% of every GPU, where a model needs a gigabyte or two.
        defaults["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    # A cache of the user's gets no limit: JAX cannot evict entries that were written without one.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        defaults["JAX_COMPILATION_CACHE_DIR"] = str(user_cache_path("icsl_jax") / "compiled" / cpu)
        # A size limit also turns on the lock that lets several runs share the cache.
        defaults["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(CACHE_BYTES)
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
