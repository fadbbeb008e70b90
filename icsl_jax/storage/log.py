"""log.jsonl. It holds no times, so a resumed run's log is the same as an unbroken run's."""

import json
import logging
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from icsl_jax.errors import UserError
from icsl_jax.metrics.scores import Scores
from icsl_jax.storage.manifest import is_ours
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)
Record = dict[str, Any]
_EVENTS_SUFFIX = ".icsl"


class Log:
    def __init__(self, path: Path, so_far: bytes, tensorboard: Path | None) -> None:
        """Start the file anew from the lines that the run's checkpoint vouches for."""
        self.path = path
        self.epochs: list[Record] = []
        self._steps: list[Record] = []
        self._board = None
        if tensorboard:
            from tensorboardX import SummaryWriter

            # Written anew from the kept lines, so it cannot hold a step twice.
            for events in own_events(tensorboard, path):
                events.unlink()
            self._board = SummaryWriter(
                str(tensorboard), flush_secs=10, filename_suffix=_EVENTS_SUFFIX
            )
        # Checkpoints copy this, so nothing that befalls the file can reach them.
        self._content = bytearray(so_far)
        atomic.write_bytes(path, so_far)
        for record in self.read():
            self._remember(record)

    def steps(self, records: Sequence[Record]) -> None:
        self._write(records)

    def epoch(self, dev: Scores | None) -> Record:
        steps = self._steps
        record = {
            "epoch": steps[-1]["epoch"],
            "last_step": steps[-1]["step"],
            "train": {
                name: sum(step[name] for step in steps) / len(steps) for name in _losses(steps[-1])
            },
            "dev": dev,
        }
        self._write([record])
        return record

    def read(self) -> list[Record]:
        return [json.loads(line) for line in self._content.splitlines()]

    def content(self) -> bytes:
        return bytes(self._content)

    def close(self) -> None:
        if self._board:
            self._board.close()

    def _write(self, records: Sequence[Record]) -> None:
        lines = "".join(f"{atomic.json_line(record)}\n" for record in records).encode()
        self._content += lines
        with self.path.open("ab") as stream:
            stream.write(lines)
        for record in records:
            self._remember(record)

    def _remember(self, record: Record) -> None:
        if "step" in record:
            self._steps.append(record)
        else:
            self._steps = []
            self.epochs.append(record)
        if self._board:
            for name, value in _scalars(record).items():
                self._board.add_scalar(name, value, record.get("step", record.get("last_step")))


def read_log(path: Path) -> list[Record]:
    """That of a finished run, which has no need of it and so may have lost it."""
    try:
        return [json.loads(line) for line in path.read_bytes().splitlines()]
    except (OSError, ValueError):
        logger.warning("%s is missing or damaged.", path)
        return []


def own_events(tensorboard: Path, log: Path) -> list[Path]:
    """The run's event files. The first release's have no suffix, but hold the log's first loss."""
    files = list(tensorboard.glob("events.out.tfevents.*"))
    try:
        with log.open("rb") as lines:
            # A scalar's tag, the key of its value's field in the protocol buffer, and that value.
            first = b"train/loss\x15" + struct.pack("<f", json.loads(lines.readline())["loss"])
    except (OSError, ValueError, KeyError, TypeError):
        first = None
    return [
        file
        for file in files
        if file.suffix == _EVENTS_SUFFIX or (first and is_ours(file, re.escape(first)))
    ]


def _scalars(record: Record) -> dict[str, float]:
    if "step" in record:
        return {f"train/{name}": record[name] for name in (*_losses(record), "learning_rate")}
    dev = record["dev"] or {}
    return {f"dev/{name}": dev[name] for name in dev if name != "n" and dev[name] is not None}


def _losses(step: Record) -> list[str]:
    return [name for name in step if name.endswith("loss")]


def read_lines(path: Path, count: int) -> bytes:
    """The first lines of a log, for a checkpoint of the first release, which has no copy of it."""
    lines = (path.read_bytes() if path.is_file() else b"").splitlines(keepends=True)[:count]
    try:
        records = [json.loads(line) for line in lines if line.endswith(b"\n")]
        steps = [record["step"] for record in records if "last_step" not in record]
    except (ValueError, KeyError, TypeError):
        records, steps = [], []
    if len(records) < count or steps != list(range(1, len(steps) + 1)):
        raise UserError(
            f"{path} is missing or damaged, and this run's checkpoint has no copy of it. Restore "
            f"it, or delete {path.parent} to train from the start."
        )
    return b"".join(lines)
