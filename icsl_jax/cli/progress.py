"""A progress bar on a terminal, and plain lines anywhere else."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from icsl_jax.training.progress import Progress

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
