"""log.jsonl. It holds no times, so a resumed run's log is the same as an unbroken run's."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from icsl_jax import atomic
from icsl_jax.metrics.scores import Scores

_LOSSES = ("loss", "intent_loss", "slot_loss")


class Log:
    def __init__(self, path: Path, resumed_step: int, tensorboard: Path | None) -> None:
        """Open the log, less any lines from after the checkpoint, which will be written again."""
        self._epoch: list[dict[str, Any]] = []
        self._board = None
        if tensorboard:
            from tensorboardX import SummaryWriter

            # Written anew from the kept lines, so it cannot hold a step twice.
            shutil.rmtree(tensorboard, ignore_errors=True)
            self._board = SummaryWriter(str(tensorboard), flush_secs=10)
        with path.open("ab+") as stream:
            stream.seek(0)
            kept = 0
            for line in stream:
                record = json.loads(line) if line.endswith(b"\n") else None
                if record is None or record.get("step", record.get("last_step")) > resumed_step:
                    break
                kept += len(line)
                self._remember(record)
            stream.truncate(kept)
        self._path = path

    def step(self, record: dict[str, Any]) -> None:
        self._write(record)

    def epoch(self, dev: Scores | None) -> dict[str, Any]:
        steps = self._epoch
        means = {name: sum(step[name] for step in steps) / len(steps) for name in _LOSSES}
        record = {
            "epoch": steps[-1]["epoch"],
            "last_step": steps[-1]["step"],
            "train": means,
            "dev": dev,
        }
        self._write(record)
        return record

    def sync(self) -> None:
        with self._path.open("ab") as stream:
            os.fsync(stream.fileno())

    def read(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._path.read_bytes().splitlines()]

    def close(self) -> None:
        if self._board:
            self._board.close()

    def _write(self, record: dict[str, Any]) -> None:
        with self._path.open("a", encoding="utf-8") as stream:
            stream.write(atomic.json_line(record) + "\n")
        self._remember(record)

    def _remember(self, record: dict[str, Any]) -> None:
        if "step" in record:
            self._epoch.append(record)
            step, scalars = (
                record["step"],
                {f"train/{name}": record[name] for name in (*_LOSSES, "learning_rate")},
            )
        else:
            self._epoch = []
            dev = record["dev"] or {}
            step, scalars = (
                record["last_step"],
                {f"dev/{name}": dev[name] for name in dev if name != "n"},
            )
        for name, value in scalars.items():
            if self._board and value is not None:
                self._board.add_scalar(name, value, step)
