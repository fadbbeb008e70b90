"""Timing whole processes in turns: one runs while the others are stopped by a signal.

Each runs unchanged, in its own environment, and a machine whose speed drifts slows all alike.
"""

import json
import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

POLL_SECONDS = 0.01


@dataclass
class Contender:
    """A command that appends a JSON line with `pieces` and `padded` to `log` after each step."""

    command: Sequence[object]
    log: Path
    env: Mapping[str, str] = field(default_factory=dict)
    slow: bool = False
    """It takes fewer steps in a turn, since its steps are long and all alike."""
    queued: int = 0
    """Steps that a GPU may take while the process is stopped. As many of a turn are not timed."""
    pieces: int = 0
    padded: int = 0
    steps: int = 0
    seconds: float = 0.0
    shapes: set[int] = field(default_factory=set)
    peak_bytes: int = 0
    _read: int = 0

    @property
    def speed(self) -> float:
        return self.pieces / self.seconds

    def start(self) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self._errors = self.log.with_suffix(".errors")
        with self._errors.open("w") as errors:
            arguments = [str(part) for part in self.command]
            self._process = subprocess.Popen(
                arguments,
                env=os.environ | self.env,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                process_group=0,
            )
        self._signal(signal.SIGSTOP)

    def take_steps(self, count: int, timed: bool = True, deadline: float = math.inf) -> float:
        """Run until `count` more steps are logged, and give the time that it took."""
        began = since = time.perf_counter()
        timed_below = count if timed else 0
        count += self.queued if timed else 0
        self._signal(signal.SIGCONT)
        while count > 0:
            time.sleep(POLL_SECONDS)
            if self._has_ended():
                raise RuntimeError(f"{self.command} ended before its turns did")
            if time.monotonic() > deadline:
                self._signal(signal.SIGSTOP)
                raise TimeoutError("It ran out of time.")
            if steps := self._new_steps():
                now, shapes = time.perf_counter(), {step["padded"] for step in steps}
                # A step of a new shape compiles or builds kernels, so neither side is charged it.
                if count <= timed_below and shapes <= self.shapes:
                    self.seconds += now - since
                    self.steps += len(steps)
                    self.pieces += sum(step["pieces"] for step in steps)
                    self.padded += sum(step["padded"] for step in steps)
                self.shapes |= shapes
                since, count = now, count - len(steps)
        self._signal(signal.SIGSTOP)
        return time.perf_counter() - began

    def take_seconds(self, seconds: float) -> bool:
        """Run for a while, and say whether the command has ended."""
        began = time.perf_counter()
        self._signal(signal.SIGCONT)
        while not (ended := self._has_ended()) and time.perf_counter() - began < seconds:
            time.sleep(POLL_SECONDS)
        self._signal(signal.SIGSTOP)
        self.seconds += time.perf_counter() - began
        return ended

    def epochs(self) -> list[dict[str, Any]]:
        """The log's whole lines that hold dev scores."""
        lines = self.log.read_bytes().split(b"\n")[:-1] if self.log.exists() else []
        return [json.loads(line) for line in lines if b'"dev"' in line]

    def stop(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.wait()

    def _signal(self, number: int) -> None:
        """To its own processes too: a study's cells, or a compiler's workers."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def _has_ended(self) -> bool:
        # Not ru_maxrss, which a child inherits from this process.
        is_reaped = self._process.returncode is not None
        status = "" if is_reaped else Path(f"/proc/{self._process.pid}/status").read_text()
        if peak := re.search(r"VmHWM:\s+(\d+)", status):
            self.peak_bytes = 1024 * int(peak[1])
        if self._process.poll():
            raise RuntimeError(f"{self.command} failed:\n{self._errors.read_text()[-3000:]}")
        return self._process.returncode == 0

    def _new_steps(self) -> list[dict[str, int]]:
        if not self.log.exists() or self.log.stat().st_size == self._read:
            return []
        with self.log.open("rb") as stream:
            stream.seek(self._read)
            lines = [line for line in stream if line.endswith(b"\n")]
        self._read += sum(map(len, lines))
        return [record for record in map(json.loads, lines) if "pieces" in record]


@contextmanager
def started(*contenders: Contender) -> Iterator[None]:
    with ExitStack() as stack:
        for contender in contenders:
            contender.start()
            stack.callback(contender.stop)
        yield


def race_steps(contenders: Sequence[Contender], warm_up: int, steps: int, turns: int) -> None:
    with started(*contenders):
        for turn, count in enumerate([warm_up, *[steps] * turns]):
            for contender in contenders:
                contender.take_steps(
                    max(1, count // 5) if contender.slow else count, timed=turn > 0
                )


def race_to_the_end(contenders: Sequence[Contender], seconds: float = 3) -> None:
    with started(*contenders):
        running = list(contenders)
        while running:
            running = [contender for contender in running if not contender.take_seconds(seconds)]


def run_alone(contender: Contender, deadline: float = math.inf) -> float:
    """The seconds that it takes to end."""
    with started(contender):
        if not contender.take_seconds(deadline - time.monotonic()):
            raise TimeoutError("It ran out of time.")
    return contender.seconds


def seconds_to_first_step(contender: Contender) -> float:
    with started(contender):
        return contender.take_steps(1, timed=False)
