"""Slow work in the background, without changing the order in which things are recorded."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from icsl_jax.system.clock import Clock

Result = TypeVar("Result")


class Backlog:
    """Tasks run in order on the caller's thread, each once the work that it waits for is done."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._threads = clock, ThreadPoolExecutor(2)
        self._tasks: deque[Callable[[], None]] = deque()
        self._awaited: deque[tuple[str, Future[Any]]] = deque()

    def add(self, task: Callable[[], None]) -> None:
        self._tasks.append(task)
        self.advance(wait=False)

    def start(self, phase: str, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Begin work that all tasks not yet run will wait for. Waiting is charged to `phase`."""
        future = self._threads.submit(work, *arguments)
        self._awaited.append((phase, future))
        return future

    def advance(self, wait: bool) -> None:
        """Run the tasks that are ready, or else all. An error in the background is raised here."""
        while self._awaited or self._tasks:
            if not self._awaited:
                self._tasks.popleft()()
            elif wait or self._awaited[0][1].done():
                phase, future = self._awaited.popleft()
                with self._clock.phase(phase):
                    future.result()
            else:
                return

    def close(self) -> None:
        """A file that is being written is finished."""
        self._threads.shutdown(cancel_futures=True)
