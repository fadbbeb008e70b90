"""`python -m icsl_jax.main`, noting each phase as it begins, so that a kill loses none of them.

python -m benchmarks.phases NOTES --config configs/atis.py
"""

import runpy
import sys
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from icsl_jax.system import clock

OUTSIDE = "starting and ending Python"


def read(notes: Path, began: float, ended: float) -> tuple[dict[str, float], str]:
    """The seconds by phase between two readings of `time.monotonic`, and the last phase."""
    lines = notes.read_text().split("\n")[:-1] if notes.exists() else []
    starts = [(began, OUTSIDE), *((float(at), name) for at, name in map(str.split, lines))]
    seconds: dict[str, float] = defaultdict(float)
    for (start, name), (end, _) in pairwise([*starts, (ended, "")]):
        seconds[name] += end - start
    return dict(seconds), starts[-1][1]


def note_phases(notes: Path) -> None:
    """Of the clocks that are made from now on."""
    stream = notes.open("a", buffering=1)

    class NotingClock(clock.Clock):
        def __init__(self) -> None:
            super().__init__()
            self._switch(self._phase)

        def _switch(self, name: str) -> str:
            stream.write(f"{time.monotonic()} {name}\n")
            return super()._switch(name)

    clock.Clock = NotingClock


if __name__ == "__main__":
    note_phases(Path(sys.argv.pop(1)))
    runpy.run_module("icsl_jax.main", run_name="__main__")
