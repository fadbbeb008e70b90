"""The run folder: where its files are, who may write them, and where its model is."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from icsl_jax.errors import UserError
from icsl_jax.model import saved_model
from icsl_jax.system import atomic, hub

FORMAT_VERSION = 2


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.json"
        self.method = path / "method.py"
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
        config = _read_json(self.config)
        if config["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"The run in {self.path} was made by a later release. Upgrade icsl-jax."
            )
        return config

    def read_metrics(self) -> dict[str, Any] | None:
        """The metrics if the run has finished. They are the last file that it writes."""
        return _read_json(self.metrics) if self.metrics.is_file() else None

    def check_is_free(self, for_method: bool) -> None:
        if self.path.is_file() or any(path.exists() for path in self._files(for_method)):
            raise UserError(
                f"{self.path} holds files that are not from a run and would be overwritten. "
                "Choose another --workdir."
            )

    def clear(self) -> None:
        """Delete the run, and nothing else that the folder holds."""
        with self.locked():
            for path in self._files("method" in self.read_config()["hashes"]):
                atomic.remove(path)

    def _files(self, with_method: bool) -> list[Path]:
        """In an order of deletion that leaves an unfinished run wherever it is cut off."""
        results = [self.metrics, self.checkpoints, self.model, self.predictions, self.gold]
        return [*results, self.report, self.log, *[self.method] * with_method, self.config]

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


def find_model(model: str | os.PathLike[str], download: bool = True) -> Path:
    """The model folder that a run folder, a model folder, an export or a Hub id stands for."""
    path = Path(model)
    if not path.exists():
        # One of our models on the Hub always has an owner, so a bare name is a mistyped folder.
        if (
            not (isinstance(model, str) and "/" in model and hub.is_hub_id(model))
            or model.startswith("runs/")
            or model.endswith("/model")
        ):
            raise UserError(
                f"The model {model} does not exist. Give a run folder, its model/ folder, an "
                "export or a Hub id."
            )
        optional = [saved_model.GRAPH, saved_model.METHOD, saved_model.CARD]
        path = hub.fetch(
            model,
            [*(file.name for file in saved_model.files(path)), *optional],
            lambda cached: all(file.exists() for file in saved_model.files(cached)),
            download,
        )
    run = RunFolder(path)
    if run.model.is_dir():
        return run.model
    if (path / saved_model.DESCRIPTION).exists():
        return path
    if run.exists() and run.read_metrics():
        raise UserError(
            f"The run in {model} has lost its model/ folder. Repeat its train command, which "
            "rebuilds it from the checkpoints without training."
        )
    if run.exists():
        raise UserError(
            f"The run in {model} has not finished, so it has no model yet. Repeat its train "
            "command to finish it."
        )
    raise UserError(
        f"{model} is not a trained model, or is an incomplete one: it has no "
        f"{saved_model.DESCRIPTION}. Give the folder that `icsl train` wrote."
    )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(
            f"{path} is damaged ({error}). Restore it, or use another folder."
        ) from None
    return content
