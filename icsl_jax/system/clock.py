"""Where a run's time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

PHASES = ("loading", "preparing", "compiling", "feeding", "steps", "scoring", "saving")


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
