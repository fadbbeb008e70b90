"""Where a run's time goes, and slow work in the background that is charged to its phases."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

PHASES = ("loading", "preparing", "compiling", "feeding", "steps", "scoring", "saving")
Result = TypeVar("Result")


class Clock:
    """Charges every moment to one phase: the innermost that is open, or `loading` outside any."""

    def __init__(self) -> None:
        self._seconds = dict.fromkeys(PHASES, 0.0)
        self._phase = "loading"
        self._since = time.perf_counter()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        outer = self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)

    def seconds(self) -> dict[str, float]:
        self._switch(self._phase)
        return dict(self._seconds)

    def step_seconds(self) -> float:
        """The time of the training steps, with the packing and logging that go on beside them."""
        seconds = self.seconds()
        return seconds["steps"] + seconds["feeding"]

    def add(self, earlier: dict[str, float]) -> None:
        """Count the time that a resumed run had already spent."""
        for name, seconds in earlier.items():
            self._seconds[name] += float(seconds)

    def _switch(self, name: str) -> str:
        now, outer = time.perf_counter(), self._phase
        self._seconds[outer] += now - self._since
        self._phase, self._since = name, now
        return outer


class OrderedExecutor:
    """Tasks run in order on the caller's thread, each once the work that it waits for is done."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._threads = clock, ThreadPoolExecutor(2)
        self._tasks: deque[Callable[[], None]] = deque()
        self._awaited: deque[tuple[str, Future[Any]]] = deque()

    def add(self, task: Callable[[], None]) -> None:
        self._tasks.append(task)
        self._advance(wait=False)

    def start(self, phase: str, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Begin work that all tasks not yet run will wait for. Waiting is charged to `phase`."""
        future = self._threads.submit(work, *arguments)
        self._awaited.append((phase, future))
        return future

    def wait(self) -> None:
        """Until every task has run. An error in the background is raised here."""
        self._advance(wait=True)

    def _advance(self, wait: bool) -> None:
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
