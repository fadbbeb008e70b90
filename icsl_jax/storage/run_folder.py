"""The run folder: where its files are, who may write them, and where its model is."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from icsl_jax.config.keys import TrainSettings
from icsl_jax.config.method_file import METHOD, METHOD_FILES
from icsl_jax.errors import UserError
from icsl_jax.model.spec import ADAPTER_FILE
from icsl_jax.storage import migrations, model_folder
from icsl_jax.storage.log import own_events
from icsl_jax.storage.manifest import Manifest, refuse_foreign
from icsl_jax.system import atomic, hub
from icsl_jax.system.atomic import contents
from icsl_jax.system.write_errors import writing

FORMAT_VERSION = 5
ANOTHER_WORKDIR = "choose another --workdir"
Models = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_CHECKPOINT_NAMES = r"\d+(\.orbax-checkpoint-tmp.*)?|best(\.pending)?\.safetensors"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.json"
        self.method = path / METHOD
        self.log = path / "log.jsonl"
        self.metrics = path / "metrics.json"
        self.predictions = path / "predictions"
        self.gold = path / "gold"
        self.lines_in_train = self.gold / "in_train.json"
        self.epochs = path / "epochs"
        self.report = path / "report.html"
        self.tensorboard = path / "tensorboard"
        self.model = path / "model"
        self.adapter = path / ADAPTER_FILE
        self.checkpoints = path / "checkpoints"
        self.profile = path / "profile"
        self.manifest = Manifest(path, migrations.run_files)
        self._lock = path / ".lock"

    def exists(self) -> bool:
        config = _read_json(self.config) if self.config.is_file() else None
        return isinstance(config, dict) and {"format_version", "hashes"} <= config.keys()

    def read_config(self) -> dict[str, Any]:
        config = _read_json(self.config)
        if config["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"The run in {self.path} was made by a later release. Upgrade icsl-jax."
            )
        return migrations.upgrade_run(config)

    def read_metrics(self) -> dict[str, Any] | None:
        """The metrics if the run has finished. They are the last file that it writes."""
        is_ours = self.metrics.is_file() and self.manifest.lists(self.metrics)
        return _read_json(self.metrics) if is_ours else None

    def has_results(self) -> bool:
        """Whether it has finished, or has steps that resuming would keep."""
        if not self.exists():
            return False
        return bool(self.read_metrics()) or any(map(str.isdigit, contents(self.checkpoints)))

    def read_report(self) -> str:
        """The page as we wrote it. Empty if it is gone, or may have been edited."""
        is_ours = self.manifest.is_unedited(self.report)
        return self.report.read_bytes().decode() if is_ours else ""

    def read_lines_in_train(self) -> dict[str, list[int]]:
        """For dev and each test set, the lines that the model has trained on, counted from 1."""
        return _read_json(self.lines_in_train) if self.lines_in_train.is_file() else {}

    def write_metrics(self, metrics: Mapping[str, Any]) -> None:
        self.manifest.record({self.metrics: None})
        atomic.write_json(self.metrics, metrics)

    def drop_checkpoints(self) -> None:
        """A finished run has no use for them. Files of the user's stay."""
        for name in contents(self.checkpoints):
            if re.fullmatch(_CHECKPOINT_NAMES, name):
                atomic.remove(self.checkpoints / name)
        with suppress(OSError):
            self.checkpoints.rmdir()

    def records(self, split: str) -> tuple[Path, Path]:
        """The gold and the predictions of dev, of test, or of a test set by its name."""
        name = f"{split}.jsonl" if split in ("dev", "test") else f"test.{split}.jsonl"
        return self.gold / name, self.predictions / name

    def check_can_write(
        self, train: TrainSettings, with_method: bool, with_adapter: bool = False
    ) -> None:
        """Refuse the folder if starting or resuming a run would harm a user's file or edit."""
        if self.path.is_file():
            raise UserError(f"{self.path} is a file. Choose another --workdir.")
        if with_adapter:
            self.manifest.check([self.adapter], ANOTHER_WORKDIR)
        if not self.exists():
            refuse_foreign(filter(Path.exists, self._files(with_method)), ANOTHER_WORKDIR)
        elif self.read_metrics():
            return  # It has finished, and is only read.
        else:
            records = [*self.records("dev"), *self.records("test"), self.lines_in_train]
            self.manifest.check([*self._results(self.model), *records], ANOTHER_WORKDIR)
        self._check_extras(train, owns_board=bool(own_events(self.tensorboard, self.log)))

    def check_can_clear(self, train: TrainSettings, with_method: bool = False) -> None:
        """Refuse if `clear` would delete a user's file or edit, or the next run could not start."""
        others = [n for n in contents(self.checkpoints) if not re.fullmatch(_CHECKPOINT_NAMES, n)]
        deleted = self._results(self.model, self.predictions, self.gold)
        if "method" in self.read_config()["hashes"]:
            deleted += self._results(self.epochs)
        deleted += [self.checkpoints / name for name in others]
        self.manifest.check(deleted, "leave out --rerun", "deleted")
        if with_method and "method" not in self.read_config()["hashes"]:
            in_the_way = filter(Path.exists, (self.method, self.path / METHOD_FILES, self.epochs))
            refuse_foreign(in_the_way, "leave out --rerun")
        events = {path.name for path in own_events(self.tensorboard, self.log)}
        self._check_extras(train, owns_board=bool(events) and events == contents(self.tensorboard))

    def clear(self) -> None:
        """Delete the run, and nothing else that the folder holds. Profiles stay. Hold its lock."""
        self.manifest.back_up(self._results(self.model))
        files = self._files("method" in self.read_config()["hashes"])
        for path in [*own_events(self.tensorboard, self.log), *files, self.manifest.path]:
            atomic.remove(path)

    def take_over(self, new: "RunFolder") -> None:
        """Move a finished run into the place of this one. If it is cut off, it can be repeated."""
        with self.locked(), new.locked():
            if new.exists():  # Or else another command has moved it already.
                if self.exists():
                    if not new.read_metrics():
                        return  # It has, and a later one has begun there.
                    self.clear()
                # The config goes last, so that no half of the new run is taken for the old one.
                files = {path for path in new.path.rglob("*") if path.is_file()}
                for path in [*sorted(files - {new.config, new._lock}), new.config]:
                    os.renames(path, self.path / path.relative_to(new.path))
            atomic.remove(new.path)

    def _results(self, *folders: Path) -> list[Path]:
        inside = (folder / name for folder in folders for name in contents(folder))
        return [self.metrics, self.report, *inside]

    def _check_extras(self, train: TrainSettings, owns_board: bool) -> None:
        """A user's tensorboard/ or profile/ is in the way only if the run is to write one."""
        in_doubt = {
            self.tensorboard: train.tensorboard and not owns_board,
            self.profile: train.profile and not (self.profile / "plugins/profile").is_dir(),
        }
        used = [path for path in in_doubt if in_doubt[path] and (path.is_file() or contents(path))]
        refuse_foreign(used, ANOTHER_WORKDIR, "written into")

    def _files(self, with_method: bool) -> list[Path]:
        """In an order of deletion that leaves an unfinished run wherever it is cut off."""
        results = [self.metrics, self.checkpoints, self.model, self.predictions, self.gold]
        method = [self.epochs, self.path / METHOD_FILES, self.method] if with_method else []
        results += [self.adapter] if self.manifest.lists(self.adapter) else []
        return [*results, self.report, self.log, *method, self.config]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for this process. The system lets go of it when the process dies."""
        try:
            with writing(self.path, self._lock.name):
                self.path.mkdir(parents=True, exist_ok=True)
                held = FileLock(self._lock).acquire(timeout=0.5)  # `is_locked` takes an instant.
        except Timeout:
            raise UserError(
                f"Another command is training in {self.path}. Wait for it, or choose another "
                "--workdir."
            ) from None
        with held:
            yield

    def is_locked(self) -> bool:
        if not self._lock.exists():
            return False
        try:
            with FileLock(self._lock).acquire(blocking=False):
                return False
        except OSError as error:  # Any other is from a folder that we may only read.
            return isinstance(error, Timeout)


def find_models(models: Models) -> list[Path]:
    """The folder of one model, or those of an ensemble's."""
    if isinstance(models, str | os.PathLike):
        models = _listed(models)
    if not (folders := [find_model(model) for model in models]):
        raise UserError("The list of models is empty. Give at least one.")
    return folders


def _listed(model: str | os.PathLike[str]) -> list[str | os.PathLike[str]]:
    """A folder may have a comma in its own name. `Path.exists` raises on a long list."""
    if not isinstance(model, str) or "," not in model or os.path.exists(model):  # noqa: PTH110
        return [model]
    return [name.strip() for name in model.split(",") if name.strip()]


def find_model(model: str | os.PathLike[str], download: bool = True) -> Path:
    """The model folder that a run folder, a model folder, an export or a Hub id stands for."""
    path = Path(model)
    if (listed := _listed(model))[1:] and all(map(os.path.exists, listed)):
        raise UserError(
            f"This takes one model, and {model} names {len(listed)}. `icsl distil` makes one of "
            "an ensemble."
        )
    if not path.exists():
        # One of our models on the Hub always has an owner, so a bare name is a mistyped folder.
        if (
            not (isinstance(model, str) and "/" in model.partition("@")[0] and hub.is_hub_id(model))
            or model.startswith("runs/")
            or model.endswith("/model")
        ):
            raise UserError(
                f"The model {model} does not exist. Give a run folder, its model/ folder, an "
                "export or a Hub id."
            )
        optional = [model_folder.GRAPH, model_folder.SCOPE, model_folder.CARD]
        optional += [model_folder.TRAINED_LINES, METHOD, f"{METHOD_FILES}/*"]
        path = hub.fetch(
            model,
            [*(file.name for file in model_folder.files(path)), *optional],
            lambda cached: all(file.exists() for file in model_folder.files(cached)),
            download,
        )
    run = RunFolder(path)
    if run.model.is_dir():
        return run.model
    if (path / model_folder.DESCRIPTION).exists():
        return path
    if run.exists() and run.read_metrics():
        advice = "Restore it, or train again in another --workdir."
        if contents(run.checkpoints):
            advice = "Repeat its train command, which rebuilds it from the checkpoints."
        raise UserError(f"The run in {model} has lost its model/ folder. {advice}")
    if run.exists():
        raise UserError(
            f"The run in {model} has not finished, so it has no model yet. To finish it, run: "
            f"icsl train --workdir {model}"
        )
    raise UserError(
        f"{model} is not a trained model, or is an incomplete one: it has no "
        f"{model_folder.DESCRIPTION}. Give the folder that `icsl train` wrote."
    )


def run_of(model: Path) -> RunFolder | None:
    """The run that this model folder lies in."""
    run = RunFolder(model.resolve().parent)
    return run if model.resolve() == run.model and run.exists() else None


def training_settings(model: Path) -> dict[str, Any]:
    """Those of its run if it still lies in that, since a model's own hold no local path."""
    if run := run_of(model):
        return run.read_config()
    return dict(model_folder.read_description(model)["settings"])


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(
            f"{path} is damaged ({error}). Restore it, or use another folder."
        ) from None
    return content
