"""How far a run has come: a bar on a terminal or in a notebook, and plain lines elsewhere."""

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

SECONDS_BETWEEN_UPDATES, SECONDS_BETWEEN_LINES = 0.5, 30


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
        return f"loss {self.loss:.3f}  {self.pieces_per_second:,.0f} tokens/s  {left} left"


OnProgress = Callable[[Progress], None]


def notebook_bar() -> OnProgress | None:
    """`None` outside a notebook. It is plain HTML, so it needs no widgets and can be stored."""
    ipython = sys.modules.get("IPython")
    if not ipython or not hasattr(ipython.get_ipython(), "kernel"):
        return None
    handle: Any = None

    def show(progress: Progress) -> None:
        nonlocal handle
        text = f"{progress.place}  {progress.pace}"
        bar = f'<progress value="{progress.step}" max="{progress.steps}"></progress> {text}'
        content = {"text/html": bar, "text/plain": text}
        if handle:
            handle.update(content, raw=True)
        else:
            handle = ipython.display.display(content, raw=True, display_id=True)

    return _at_intervals(show, SECONDS_BETWEEN_UPDATES)


@contextmanager
def showing_progress() -> Iterator[OnProgress]:
    if not sys.stderr.isatty():
        yield _at_intervals(_print_line, SECONDS_BETWEEN_LINES)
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


def _print_line(progress: Progress) -> None:
    print(f"{progress.place}  {progress.pace}", file=sys.stderr, flush=True)


def _at_intervals(show: OnProgress, seconds: float) -> OnProgress:
    """The first step and the last are always shown."""
    shown_at = -math.inf

    def show_if_due(progress: Progress) -> None:
        nonlocal shown_at
        if progress.step >= progress.steps or time.monotonic() - shown_at >= seconds:
            shown_at = time.monotonic()
            show(progress)

    return show_if_due
