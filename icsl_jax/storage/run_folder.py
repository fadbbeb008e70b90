"""The run folder: where its files are, who may write them, and where its model is."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from icsl_jax.config.settings import TrainSettings
from icsl_jax.data.splits import Splits, content_hash
from icsl_jax.errors import UserError
from icsl_jax.metrics.scores import Scores
from icsl_jax.storage import model_folder
from icsl_jax.storage.log import own_events
from icsl_jax.storage.manifest import PAGE, is_foreign, is_ours, refuse_foreign
from icsl_jax.system import atomic, hub
from icsl_jax.system.scratch import contents

FORMAT_VERSION, EARLIER_FORMAT = 3, 2
ANOTHER_WORKDIR = "choose another --workdir"
Models = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_METRICS = rb'"test_not_in_train":'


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
        config = _read_json(self.config) if self.config.is_file() else None
        return isinstance(config, dict) and {"format_version", "hashes"} <= config.keys()

    def read_config(self) -> dict[str, Any]:
        config = _read_json(self.config)
        if config["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"The run in {self.path} was made by a later release. Upgrade icsl-jax."
            )
        return config

    def is_of_earlier_format(self) -> bool:
        """Such a run goes on as it began: with the choices and the rules of the first release."""
        # A damaged file is reported once it is known to be this run's.
        with suppress(UserError):
            return self.exists() and self.read_config()["format_version"] <= EARLIER_FORMAT
        return False

    def read_metrics(self) -> dict[str, Any] | None:
        """The metrics if the run has finished. They are the last file that it writes."""
        return _read_json(self.metrics) if self.metrics.is_file() else None

    def records(self, split: str) -> tuple[Path, Path]:
        """The gold and the predictions of dev, of test, or of a test set by its name."""
        name = f"{split}.jsonl" if split in ("dev", "test") else f"test.{split}.jsonl"
        return self.gold / name, self.predictions / name

    def claim_records(self, split: str) -> None:
        """Note a named test set in config.json before its files appear, which makes them ours."""
        config = self.read_config()
        if split not in ("dev", "test", *(names := config.get("test_sets", []))):
            refuse_foreign(filter(Path.exists, self.records(split)), "rename the test set")
            atomic.write_json(self.config, config | {"test_sets": [*names, split]})

    def check_can_write(self, train: TrainSettings, with_method: bool) -> None:
        """Refuse the folder if starting or resuming a run would harm a file of the user's."""
        if self.path.is_file():
            raise UserError(f"{self.path} is a file. Choose another --workdir.")
        if not self.exists():
            foreign = [path for path in self._files(with_method) if path.exists()]
        elif is_ours(self.metrics, _METRICS):
            return  # It has finished, and is only read.
        else:
            foreign = [path for path in self._foreign() if path.parent in (self.path, self.model)]
        refuse_foreign(foreign, ANOTHER_WORKDIR)
        began_with_board = self.exists() and self.read_config()["train"]["tensorboard"]
        self._check_extras(train, began_with_board or bool(own_events(self.tensorboard, self.log)))

    def check_can_clear(self, train: TrainSettings) -> None:
        """Refuse if `clear` would delete a user's file, or the next run could not start."""
        refuse_foreign(self._foreign(), "leave out --rerun", "deleted")
        events = {path.name for path in own_events(self.tensorboard, self.log)}
        self._check_extras(train, owns_board=bool(events) and events == contents(self.tensorboard))

    def clear(self) -> None:
        """Delete the run, and nothing else that the folder holds. Profiles stay."""
        with self.locked():
            files = self._files("method" in self.read_config()["hashes"])
            for path in [*own_events(self.tensorboard, self.log), *files]:
                atomic.remove(path)

    def _foreign(self) -> list[Path]:
        """What others have put among the files of this run."""
        splits = ["dev", "test", *self.read_config().get("test_sets", [])]
        records = "|".join(re.escape(self.records(split)[0].name) for split in splits)
        ours = {
            self.model: "|".join(map(re.escape, model_folder.WRITTEN)),
            self.predictions: records,
            self.gold: records,
            self.checkpoints: r"\d+(\.orbax-checkpoint-tmp.*)?|best(\.pending)?\.safetensors",
        }
        signatures = {self.report: PAGE, self.metrics: _METRICS}
        return [path for path, signature in signatures.items() if is_foreign(path, signature)] + [
            folder / name
            for folder, pattern in ours.items()
            for name in contents(folder)
            # The second form is what the first release left when it was killed.
            if not re.fullmatch(rf"{pattern}|\.({pattern})\.partial", name)
        ]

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
        optional = [model_folder.GRAPH, model_folder.SCOPE, model_folder.METHOD, model_folder.CARD]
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
        f"{model_folder.DESCRIPTION}. Give the folder that `icsl train` wrote."
    )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(
            f"{path} is damaged ({error}). Restore it, or use another folder."
        ) from None
    return content


def scores_on(metrics: Mapping[str, Any], split: str) -> Scores | None:
    """From a metrics.json: those of dev, of test, or of a test set by its name."""
    is_named = split not in ("dev", "test", "test_not_in_train")
    return metrics.get("tests", {}).get(split) if is_named else metrics.get(split)


def scored_splits(metrics: Mapping[str, Any]) -> list[str]:
    """Dev, test and the named sets, as far as the run has their scores."""
    return [name for name in ("dev", "test", *metrics.get("tests", {})) if scores_on(metrics, name)]


def unscored(metrics: Mapping[str, Any], splits: Splits) -> list[str]:
    """Test itself, and each named set that is new to the run or has changed."""
    hashes = metrics.get("test_hashes", {})
    named = [name for name, part in splits.tests.items() if hashes.get(name) != content_hash(part)]
    return ["test", *named] if splits.test and not metrics.get("test") else named
