"""From what a command gives to every setting, the data, and the run folder that they belong to.

A key's value is the command's, or else that of the run which the command began, or else the one
that suits the data. So a default can change, and a run that has begun is still found as it was.
"""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import jax

from icsl_jax.config.method_file import MethodFile, resolve_method
from icsl_jax.config.settings import KEYS, SOURCE_KEYS, TESTS, Settings, flatten, make_settings
from icsl_jax.data.loading import QUIET, Data, draw_splits, keys_for, read_splits
from icsl_jax.data.splits import Splits
from icsl_jax.errors import UserError, require_extra
from icsl_jax.storage import identity, migrations
from icsl_jax.storage.run_folder import FORMAT_VERSION, RunFolder
from icsl_jax.system.clock import Clock
from icsl_jax.training import auto_settings, hosts
from icsl_jax.training.auto_settings import Keys

logger = logging.getLogger(__name__)
_RECIPE_KEYS = identity.recipe(dict.fromkeys(KEYS)).keys()
_PATH_KEYS = (
    *(*SOURCE_KEYS[1:4], TESTS, "model.encoder", "model.start_from"),
    *("distil.teacher", "distil.unlabelled_path"),
)
_NEW_RUN = {"format_version": FORMAT_VERSION, "uses_lookups": True, "scope_rule": "distance"}


@dataclass(frozen=True)
class ResolvedConfig:
    settings: Settings
    """With paths that can be read from the current folder."""
    stored_settings: Settings
    """With paths as they were typed, which is how the run stores them."""
    method: MethodFile | None
    splits: Splits
    hashes: dict[str, str]
    """With the settings, they tell this run from others."""
    folder: RunFolder
    origin: dict[str, Any]
    """What config.json says of how the run began, beside its settings and its provenance."""
    trust_code: bool
    clock: Clock


def resolve_config(
    config: Mapping[str, Any] | None,
    workdir: str | os.PathLike[str] | None = None,
    data: Data | None = None,
    trust_code: bool = False,
    *,
    subfolder: str = "",
    like: ResolvedConfig | None = None,
) -> ResolvedConfig:
    """The run lies in `subfolder` of the workdir. Keys that are left out are as in `like`."""
    if config is not None and (not hasattr(config, "items") or hasattr(config, "shape")):
        raise UserError(
            f"The config must be a dict or a ConfigDict, not a {type(config).__name__}. Load a "
            "config with load_config(), and give records as data=..."
        )
    clock, given = Clock(), flatten(config or {}) | keys_for(data)
    folder = None if workdir is None else RunFolder(Path(workdir, subfolder))
    with clock.phase("preparing"):
        request = _Request(given, data, folder, like, trust_code)
        path, stored, kept = hosts.json_from_lead(lambda: request.find_run(folder, subfolder))
        origin = {key: (stored or request.origin)[key] for key in _NEW_RUN}
        typed, settings, method, splits, hashes = request.complete(kept, origin, logger)
    if not path:
        path = identity.new_workdir(typed, hashes | {"in": subfolder}) / subfolder
    folder = RunFolder(Path(path))
    splits = splits.for_task(settings.model.task)
    _check_can_train(
        settings,
        splits,
        chose_dev_share=not stored and "data.dev_share" not in request.origin["given"],
    )
    directory = os.path.relpath(request.directory, folder.path.resolve())
    origin |= {"directory": directory} | ({} if stored else {"given": request.origin["given"]})
    return ResolvedConfig(
        settings, typed, method, splits, hashes, folder, origin, trust_code, clock
    )


class _Request:
    """A command's keys and data, before it is known which run it asks for."""

    def __init__(
        self,
        given: Keys,
        data: Data | None,
        folder: RunFolder | None,
        like: ResolvedConfig | None,
        trust_code: bool,
    ) -> None:
        self._given, self._located = given, Keys()
        self._method_file: Path | None = None
        self._fallback = identity.recipe(asdict(like.stored_settings)) if like else {}
        self.origin: Keys = _NEW_RUN | {"given": sorted(given)}
        self.origin |= {key: like.origin[key] for key in ("uses_lookups", "scope_rule") if like}
        self.directory = Path.cwd()
        if folder and not given.keys() & {"data.path", "data.name"}:
            is_new = like and hosts.json_from_lead(lambda: not folder.exists())
            self._take_stored(like.folder if like and is_new else folder, trust_code)
        self._splits = read_splits(make_settings(self._given | self._located).data, data)

    def _take_stored(self, folder: RunFolder, trust_code: bool) -> None:
        """A command that names no data is the one that began the run, with any keys of its own."""
        stored = hosts.json_from_lead(lambda: folder.exists() and folder.read_config())
        if not stored:
            raise UserError(
                f"There is no run in {folder.path} to resume, and the config names no data. Set "
                "data.name to a benchmark, or data.path to your own data."
            )
        keys = identity.settings_of(stored)
        if not keys["data.path"] and not keys["data.name"]:
            raise UserError(
                f"The run in {folder.path} trains on records in memory. Repeat its call of train()."
            )
        if keys["method.path"] and "method.path" not in self._given:
            if not trust_code:
                raise UserError(
                    f"This run has a method, so resuming it runs the code in {folder.method}. "
                    "Read that file, and if you trust it give --trust-code, or trust_code=True in "
                    "Python."
                )
            self._method_file = folder.method
        run = folder.path.resolve()
        self.directory = (
            (run / stored["directory"]).resolve() if stored["directory"] else Path.cwd()
        )
        # A run that has been moved may still find its inputs here, or beside its runs/.
        places = [self.directory, Path.cwd(), (run / "../..").resolve()]
        paths = [key for key in keys.keys() - self._given.keys() if key.startswith(_PATH_KEYS)]
        self._located = {key: _locate(keys[key], places) for key in paths if keys[key]}
        self.origin["given"], self._given = stored.get("given", sorted(keys)), keys | self._given

    def find_run(self, folder: RunFolder | None, subfolder: str) -> tuple[str, Keys | None, Keys]:
        """The run's path if it has one yet, its config.json, and the keys that it supplies."""
        if folder:
            stored = folder.read_config() if folder.exists() else None
            return str(folder.path), stored, self._left_out(stored) if stored else {}
        asked = make_settings(self._given)
        fixed = {
            k: v
            for k, v in flatten(asdict(asked)).items()
            if k in _RECIPE_KEYS & self._given.keys()
        }
        for workdir in identity.default_workdirs(asked):
            with suppress(UserError):  # A damaged run may not be this command's.
                if not (run := RunFolder(workdir / subfolder)).exists():
                    continue
                stored = run.read_config()
                if fixed.items() <= identity.settings_of(stored).items():
                    kept = self._left_out(stored)
                    settings, *_, hashes = self.complete(kept, stored, QUIET)
                    if not identity.differences(run, settings, hashes):
                        return str(run.path), stored, kept
        return "", None, {}

    def _left_out(self, stored: Keys) -> Keys:
        """The run's values for the keys that were left out when it began, as they are now."""
        if not (keys := _RECIPE_KEYS - self._given.keys()):
            return {}
        keys -= migrations.given_keys(stored, self._given, self._splits)
        return {key: value for key, value in identity.settings_of(stored).items() if key in keys}

    def complete(
        self, kept: Keys, origin: Keys, logger: logging.Logger
    ) -> tuple[Settings, Settings, MethodFile | None, Splits, dict[str, str]]:
        """The settings as typed and as they can be read here, and what they lead to."""
        keys, splits = self._fallback | kept | self._given, self._splits
        chosen = auto_settings.choose(keys, splits) if _RECIPE_KEYS - keys.keys() else {}
        typed, method = resolve_method(make_settings(chosen | keys), self._method_file)
        settings = make_settings(flatten(asdict(typed)) | self._located)
        splits = splits if origin["uses_lookups"] else replace(splits, lookups={})
        splits = draw_splits(splits, settings.data, settings.seed, logger)
        if chosen:
            listed = ", ".join(f"{key}={value}" for key, value in chosen.items())
            logger.info("Chosen for %d utterances: %s.", len(splits.train), listed)
        hashes = splits.hashes() | identity.teacher_hashes(settings) | identity.method_hash(method)
        return typed, settings, method, splits, hashes


def _locate(value: str, places: Sequence[Path]) -> str:
    """A value may also be a benchmark's name, a Hub id, or several models joined by commas."""
    for place in places:
        if os.path.exists(place / value):  # noqa: PTH110, since `Path.exists` raises on a long list
            return value if place == Path.cwd() else str(place / value)
    return ",".join(_locate(name, places) for name in value.split(",")) if "," in value else value


def _check_can_train(settings: Settings, splits: Splits, chose_dev_share: bool) -> None:
    train, task = settings.train, settings.model.task
    if not any(u.intent or u.slots for u in splits.train):
        raise UserError(
            f"{splits.train[0].file} has no labels to learn for model.task={task}. "
            'Give its records an "intent" or "slots", or name their column with --columns.'
        )
    chose_no_dev = chose_dev_share and not settings.data.dev_share
    if not splits.dev and (train.patience or (train.keep != "last" and chose_no_dev)):
        key = "train.patience" if train.patience else f"train.keep={train.keep}"
        share = "" if settings.data.dev_share else ", or hold one out with data.dev_share=0.1"
        raise UserError(
            f"{key} needs a dev set, and none is held out of this data. Give --dev{share}."
        )
    if settings.model.intent_head == "cosine" and settings.data.intent_policy == "multi":
        raise UserError(
            "model.intent_head=cosine chooses one intent, so it cannot learn with "
            "data.intent_policy=multi. Set model.intent_head=linear."
        )
    if train.tensorboard:
        require_extra("tensorboard", "tensorboardX")
    if jax.device_count() != jax.process_count() * jax.local_device_count():
        raise UserError(
            "The hosts have different numbers of devices. Give each the same, with "
            "CUDA_VISIBLE_DEVICES."
        )
