"""From what a command gives to every setting, the data, and the run folder that they belong to.

A key's value is the command's, or else that of the run which the command began, or else the one
that suits the data. So a default can change, and a run that has begun is still found as it was.
"""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax

from icsl_jax.config.keys import Settings
from icsl_jax.config.method_file import Method, resolve_method
from icsl_jax.config.settings import flatten, make_settings
from icsl_jax.data.loading import (
    QUIET,
    Data,
    draw_splits,
    keys_for,
    read_splits,
    splits_in_memory,
    under_policy,
)
from icsl_jax.data.record import NO_INTENT
from icsl_jax.data.splits import Splits
from icsl_jax.data.words import Splitting
from icsl_jax.errors import UserError, list_names, require_extra
from icsl_jax.storage import identity, migrations
from icsl_jax.storage.command import Command
from icsl_jax.storage.origin import new_origin, origin_of, with_origin
from icsl_jax.storage.run_folder import FORMAT_VERSION, RunFolder
from icsl_jax.system.clock import Clock
from icsl_jax.training import auto_settings, hosts
from icsl_jax.training.auto_settings import Keys
from icsl_jax.training.idle_keys import check_keys_act

logger = logging.getLogger(__name__)
_NEEDS_ADAPTER = (
    "Slots with no examples need model.adapter, which is chosen for English unless you name an "
    "encoder or a config. Set it, or give examples in which the slots are marked."
)


@dataclass(frozen=True)
class ResolvedConfig:
    settings: Settings
    """With paths that can be read from the current folder."""
    stored_settings: Settings
    """With paths as they were typed, which is how the run stores them."""
    method: Method | None
    splits: Splits
    hashes: dict[str, str]
    """With the settings, they tell this run from others."""
    folder: RunFolder
    origin: dict[str, Any]
    """What config.json says of how the run began, beside its settings and its provenance."""
    directory: Path
    """Where the stored paths start from."""
    trust_code: bool
    clock: Clock
    in_memory: tuple[str, ...] = ()
    """The splits that were given as records, which no setting names."""

    @property
    def stored_splitting(self) -> Splitting | None:
        """Word rules that the run brings with it. They are then all: no symbol is read by name."""
        return migrations.stored_splitting(self.origin["format_version"], self.splits.texts())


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
    clock, command = Clock(), Command.typed(flatten(config or {}) | keys_for(data))
    with clock.phase("preparing"):
        if workdir is not None and not command.names_data:
            source = RunFolder(Path(workdir, subfolder))
            if like and not hosts.from_lead(source.exists()):
                source = like.folder
            stored = hosts.json_from_lead(lambda: source.exists() and source.read_config())
            command = command.resuming(source, stored, trust_code)
        splits = read_splits(make_settings(command.keys | command.located).data, data)
        resolve = partial(_resolve, command, splits, like, trust_code, clock)

        def find_run() -> tuple[str, Keys | None, Keys] | None:
            """Its folder, its config.json if it has begun, and the keys that it supplies."""
            if workdir is not None:
                run = RunFolder(Path(workdir, subfolder))
                stored = run.read_config() if run.exists() else None
                return str(run.path), stored, command.left_to(stored) if stored else {}
            for run, stored, kept in command.candidates(subfolder):
                with suppress(UserError):  # That run's settings need not suit this data.
                    asked = resolve(QUIET, str(run.path), stored, kept)
                    if not identity.differences(run, asked.stored_settings, asked.hashes):
                        return str(run.path), stored, kept
            return None

        path, stored, kept = hosts.json_from_lead(find_run) or (subfolder, None, {})
        resolved = resolve(logger, path, stored, kept)
    if workdir is None and not stored:
        name = identity.new_workdir(resolved.stored_settings, resolved.hashes | {"in": subfolder})
        resolved = replace(resolved, folder=RunFolder(name / subfolder))
    resolved = replace(resolved, in_memory=splits_in_memory(data))
    chose_dev_share = not stored and "data.dev_share" not in command.keys
    for each in resolved.method.inputs if resolved.method else ():
        if resolved.folder.path.resolve().is_relative_to(each.path.resolve()):
            raise UserError(
                f"{each.name} names {each.path}, which a run keeps a copy of, so the run cannot "
                "lie inside it. Choose another --workdir."
            )
    _check_can_train(resolved.settings, resolved.splits, chose_dev_share)
    return resolved


def _resolve(
    command: Command,
    splits: Splits,
    like: ResolvedConfig | None,
    trust_code: bool,
    clock: Clock,
    logger: logging.Logger,
    path: str,
    stored: Keys | None,
    kept: Keys,
) -> ResolvedConfig:
    keys = (identity.recipe(asdict(like.stored_settings)) if like else {}) | kept | command.keys
    chosen = auto_settings.choose(keys, splits) if identity.RECIPE_KEYS - keys.keys() else {}
    typed, method = resolve_method(make_settings(chosen | keys), command.method_copy)
    if method and "decode" in method.hooks and chosen.pop("model.slot_prior_penalty", 0):
        typed = replace(typed, model=replace(typed.model, slot_prior_penalty=0.0))
    settings = make_settings(flatten(asdict(typed)) | command.located)
    splits = under_policy(splits, settings.data)
    if stored:
        origin = origin_of(stored, splits)
    else:
        if method:
            method.check_has_no_doubt()
            method.refuse_patches(method.patches)
        check_keys_act(settings, method)
        origin = like.origin if like else hosts.json_from_lead(lambda: new_origin(settings, splits))
        origin = origin | {"format_version": FORMAT_VERSION, "given": command.given}
    splits = with_origin(splits, origin)
    pool = identity.pool_hash(splits, settings.data)
    splits = draw_splits(splits, settings.data, settings.seed, logger)
    if chosen:
        listed = ", ".join(f"{key}={value}" for key, value in chosen.items())
        logger.info("Chosen for %d utterances: %s.", len(splits.train), listed)
    hashes = splits.hashes() | pool | identity.teacher_hashes(settings)
    hashes |= identity.method_hashes(method, splits)
    inputs = (settings, typed, method, splits.for_task(settings.model.task), hashes)
    return ResolvedConfig(
        *inputs, RunFolder(Path(path)), origin, command.directory, trust_code, clock
    )


def _check_can_train(settings: Settings, splits: Splits, chose_dev_share: bool) -> None:
    train, task = settings.train, settings.model.task
    reads_slots = settings.model.adapter or settings.model.start_from or splits.label_sets
    listed = splits.lacking_intents() or (reads_slots and splits.lacking_slots())
    if not (any(u.intent or u.slots for u in splits.train) or listed):
        if not splits.train:
            raise UserError(
                f"{splits.descriptions.file} gives nothing to learn for model.task={task}. "
                + (_NEEDS_ADAPTER if splits.lacking_slots() else "List labels of that kind.")
            )
        raise UserError(
            f"{splits.train[0].file} has no labels to learn for model.task={task}. "
            'Give its records an "intent" or "slots", or name their column with --columns.'
        )
    empty = (u for u in splits.train if u.intent == NO_INTENT)
    if settings.data.intent_policy != "multi" and (first := next(empty, None)):
        raise UserError(
            f"{first.place}: the text has no intent, which only data.intent_policy=multi can "
            "learn. Set that, or label it out_of_scope."
        )
    if splits.lacking_intents() and settings.model.system != "bert":
        raise UserError(
            f"model.system={settings.model.system} cannot learn an intent from its name, and "
            f"train has no example of {list_names(splits.lacking_intents(), 5)}."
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
            "data.intent_policy=multi. Set model.intent_head to token_cosine or linear."
        )
    if train.tensorboard:
        require_extra("tensorboard", "tensorboardX")
    if jax.device_count() != jax.process_count() * jax.local_device_count():
        raise UserError(
            "The hosts have different numbers of devices. Give each the same, with "
            "CUDA_VISIBLE_DEVICES."
        )
