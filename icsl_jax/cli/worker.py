"""A study's worker: one process that trains cell after cell, and keeps what it has loaded.

Each line of its input is a JSON list: a log file, and then the arguments of `icsl train`. It
answers each with a line. It ends after a cell that fails, and at once when its input ends.
"""

import ctypes
import json
import os
import signal
import sys
import threading
from pathlib import Path
from queue import SimpleQueue

from icsl_jax.cli import app, flags, terminal
from icsl_jax.config.method_file import forget_methods
from icsl_jax.model.encoders.weights import last_encoder

_PR_SET_PDEATHSIG = 1


def main() -> None:
    app.restart_with_tuned_malloc(is_training=True)
    app.configure_libraries(is_training=True)
    terminal.escape_tracebacks()
    last_encoder.is_kept = True
    if sys.platform == "linux":
        # `_listen` cannot run while a long call, such as a method's, holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    requests: SimpleQueue[list[str]] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    answers = os.dup(sys.stdout.fileno())
    while True:
        log, *arguments = requests.get()
        with Path(log).open("wb") as stream:
            for output in (sys.stdout, sys.stderr):
                os.dup2(stream.fileno(), output.fileno())
        if status := app.run(flags.parse(arguments)):
            os._exit(status)
        # The next cell runs its method file anew, as a lone run would.
        if forget_methods():
            sys.modules["jax"].clear_caches()
        os.write(answers, b"finished\n")


def _listen(requests: SimpleQueue[list[str]]) -> None:
    # Not through sys.stdin, whose lock Python would wait for on its way out after a crash.
    with os.fdopen(os.dup(0), "rb") as lines:
        for line in lines:
            requests.put(json.loads(line))
    os._exit(0)  # The study has ended or was killed. A cell can be resumed from any moment.


if __name__ == "__main__":
    main()
