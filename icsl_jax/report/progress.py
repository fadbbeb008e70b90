"""How long a run is, and how far it has come."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from rich import progress as bars
from rich.console import Console


@dataclass(frozen=True)
class Progress:
    step: int
    steps: int
    epoch: int
    epochs: int
    loss: float
    pieces_per_second: float
    seconds_left: float

    @property
    def place(self) -> str:
        return f"epoch {self.epoch}/{self.epochs} step {self.step}/{self.steps}"

    @property
    def pace(self) -> str:
        left = timedelta(seconds=round(self.seconds_left))
        return f"loss {self.loss:.3f}  {self.pieces_per_second:,.0f} pieces/s  {left} left"


@dataclass(frozen=True)
class Timeline:
    """Steps and epochs count from 1. The last epoch is cut short by `train.max_steps`."""

    steps_per_epoch: int
    steps: int

    def epoch_of(self, step: int) -> int:
        return (step - 1) // self.steps_per_epoch + 1

    def ends_epoch(self, step: int) -> bool:
        return step % self.steps_per_epoch == 0 or step == self.steps

    def epochs_done(self, step: int) -> int:
        return self.epoch_of(step) - (not self.ends_epoch(step))


SECONDS_BETWEEN_UPDATES = 0.5


def notebook_bar() -> Callable[[Progress], None] | None:
    """`None` unless this process is a notebook's kernel."""
    ipython = sys.modules.get("IPython")
    if not ipython or not hasattr(ipython.get_ipython(), "kernel"):
        return None
    handle: Any = None
    shown_at = -math.inf

    def show(progress: Progress) -> None:
        nonlocal handle, shown_at
        if progress.step < progress.steps and time.monotonic() - shown_at < SECONDS_BETWEEN_UPDATES:
            return
        shown_at, text = time.monotonic(), f"{progress.place}  {progress.pace}"
        bar = f'<progress value="{progress.step}" max="{progress.steps}"></progress> {text}'
        content = {"text/html": bar, "text/plain": text}
        if handle:
            handle.update(content, raw=True)
        else:
            handle = ipython.display.display(content, raw=True, display_id=True)

    return show


SECONDS_BETWEEN_LINES = 30


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    columns = (
        bars.TextColumn("{task.fields[place]}"),
        bars.BarColumn(None),
        bars.TextColumn("{task.description}"),
    )
    bar = bars.Progress(
        *columns,
        console=Console(stderr=True, soft_wrap=False),
        transient=True,
        refresh_per_second=4,
    )
    task = bar.add_task("", place="")

    def show(progress: Progress) -> None:
        bar.update(
            task,
            completed=progress.step,
            total=progress.steps,
            description=progress.pace,
            place=progress.place,
        )
        bar.start()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


class _Lines:
    def __init__(self) -> None:
        self._printed_at = -math.inf

    def __call__(self, progress: Progress) -> None:
        if (
            progress.step == progress.steps
            or time.monotonic() - self._printed_at >= SECONDS_BETWEEN_LINES
        ):
            self._printed_at = time.monotonic()
            print(f"{progress.place}  {progress.pace}", file=sys.stderr, flush=True)
