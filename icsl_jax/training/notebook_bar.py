"""The progress bar in a notebook. It is plain HTML, so it needs no widgets and can be stored."""

import math
import sys
import time
from collections.abc import Callable
from typing import Any

from icsl_jax.training.progress import Progress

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
