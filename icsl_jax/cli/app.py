"""The `icsl` command: how it starts and ends. Each verb is imported only when it is run."""

import argparse
import io
import os
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from icsl_jax.cli.flags import parse
from icsl_jax.cli.terminal import Escaping, escape_tracebacks, show_messages
from icsl_jax.errors import UserError, printable_json, printable_lines

_MODULES = {"distil": "train", "serve": "predict", "compare": "study"}
_MODULES |= {"check": "data", "convert": "data", "evaluate": "scoring", "score": "scoring"}
"""Where a verb is, if not in a module of its name."""


def main(*verb: str) -> NoReturn:
    """Run this process's command line, as if `verb` came first in it."""
    escape_tracebacks()
    with redirect_stderr(Escaping(sys.stderr)):
        options = parse([*verb, *sys.argv[1:]])
    # The Hub's client would report each of its tries before our one message.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if options.verb in ("train", "distil", "predict", "evaluate", "export", "serve"):
        from icsl_jax.cli import process

        is_training = options.verb in ("train", "distil")
        # An export runs without XLA, so a restart would only cost it time.
        if not Path(getattr(options, "model", ""), "model.onnx").is_file():
            process.restart_with_tuned_malloc(is_training)
        process.configure_libraries(is_training)
    if options.verb == "study":
        # Ending as on Ctrl-C lets it cancel its cells. A script's background job would
        # otherwise ignore SIGINT.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, signal.default_int_handler)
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
            getattr(module, f"run_{options.verb}")(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(printable_lines(f"error: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        resumes = options.verb in ("train", "distil", "study")
        print("Stopped. The same command resumes." if resumes else "Stopped.", file=sys.stderr)
        return 130
    return 0


def _leave(status: int) -> NoReturn:
    jax = sys.modules.get("jax")
    if status and jax and jax.distributed.is_initialized():
        # An orderly exit would wait for the other hosts, which are waiting for this one.
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)
