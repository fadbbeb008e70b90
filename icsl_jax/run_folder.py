"""The run folder: where its files are, who may write them, and which run they belong to."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from icsl_jax import atomic
from icsl_jax.errors import UserError
from icsl_jax.settings import Settings, flatten

FORMAT_VERSION = 1
MAY_CHANGE_ON_RESUME = (
    "train.checkpoint_every",
    "train.profile",
    "train.tensorboard",
    "train.accumulation",
    "train.remat",
)
"""These keys fit a run to its machine, as the number of devices does, and are not its recipe."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.json"
        self.log = path / "log.jsonl"
        self.metrics = path / "metrics.json"
        self.predictions = path / "predictions"
        self.gold = path / "gold"
        self.report = path / "report.html"
        self.tensorboard = path / "tensorboard"
        self.model = path / "model"
        self.checkpoints = path / "checkpoints"
        self.profile = path / "profile"

    def exists(self) -> bool:
        return self.config.is_file() and "format_version" in _read_json(self.config)

    def read_config(self) -> dict[str, Any]:
        return _read_json(self.config)

    def read_metrics(self) -> dict[str, Any] | None:
        """The metrics if the run has finished. They are the last file that it writes."""
        return _read_json(self.metrics) if self.metrics.is_file() else None

    def check_belongs_to(self, settings: Settings, hashes: Mapping[str, str]) -> None:
        """Refuse a folder that holds another run, or files that a run would overwrite."""
        if not self.exists():
            ours = (
                self.config,
                self.log,
                self.metrics,
                self.predictions,
                self.gold,
                self.report,
                self.model,
                self.checkpoints,
            )
            if self.path.is_file() or any(path.exists() for path in ours):
                raise UserError(
                    f"{self.path} holds files that are not from a run and would be overwritten. "
                    "Choose another --workdir."
                )
            return
        stored = self.read_config()
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"The run in {self.path} was made by a later release. Upgrade icsl-jax."
            )
        then = flatten({key: stored[key] for key in asdict(settings)})
        defaults = recipe(Settings())
        differences = [
            f"  {key}: {then.get(key, defaults[key])!r} there, {value!r} now"
            for key, value in recipe(settings).items()
            if then.get(key, defaults[key]) != value
        ]
        differences += [
            f"  the content of {name} has changed"
            for name in hashes
            if stored["hashes"][name] != hashes[name]
        ]
        if differences:
            raise UserError(
                "\n".join(
                    [
                        f"{self.path} holds a different run:",
                        *differences,
                        "Choose another --workdir, or delete that folder.",
                    ]
                )
            )

    def write_config(self, settings: Settings, facts: Mapping[str, Any]) -> None:
        atomic.write_json(
            self.config, {"format_version": FORMAT_VERSION, **asdict(settings), **facts}
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for this process. The system lets go of it when the process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another command is training in {self.path}. Wait for it, or choose another "
                "--workdir."
            ) from None
        with held:
            yield


def recipe(settings: Settings) -> dict[str, Any]:
    return {
        key: value
        for key, value in flatten(asdict(settings)).items()
        if key not in MAY_CHANGE_ON_RESUME
    }


def fingerprint(settings: Settings, hashes: Mapping[str, str]) -> str:
    return hashlib.sha256(
        json.dumps([recipe(settings), hashes], sort_keys=True).encode()
    ).hexdigest()


def default_workdir(settings: Settings, hashes: Mapping[str, str]) -> Path:
    name = Path(settings.data.path).resolve().stem if settings.data.path else settings.data.name
    return Path("runs") / "-".join([*re.findall(r"\w+", name), fingerprint(settings, hashes)[:10]])


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(
            f"{path} is damaged ({error}). Restore it, or use another folder."
        ) from None
    return content
