"""Putting off SIGTERM, with which a scheduler ends a job, until a checkpoint is written."""

import signal
import threading
from collections.abc import Callable
from types import FrameType, TracebackType

import jax

from icsl_jax.training import parallel


class Preemption:
    """A signal that came inside its `with` block ends the process as the block ends."""

    def __init__(self) -> None:
        self._has_come = self._is_deferring = False

    def __enter__(self) -> "Preemption":
        return self

    def defer(self) -> None:
        """From now on. A program that has a handler of its own keeps it."""
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._note)
            self._is_deferring = True

    def ask(self) -> Callable[[], bool]:
        """Whether any host has had the signal, with the same answer on each.

        The answer waits for the steps that were started before the question, and for no others.
        """
        if jax.process_count() == 1:
            return lambda: self._has_come
        anywhere = parallel.on_any_host(self._has_come)

        def answer() -> bool:
            agreed = bool(parallel.to_host(anywhere))
            if agreed:
                self._has_come = True
            return agreed

        return answer

    def _note(self, number: int, frame: FrameType | None) -> None:
        self._has_come = True

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._is_deferring:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if self._has_come and not error:
            signal.raise_signal(signal.SIGTERM)
            raise SystemExit(128 + signal.SIGTERM)  # A container's first process survives that.
