"""From a config to the settings and the data of a run, and to the folder that they name."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax

from icsl_jax.config.method_file import MethodFile, resolve_method
from icsl_jax.config.settings import Settings, flatten, make_settings
from icsl_jax.data.loading import Data, draw_splits, keys_for, read_splits
from icsl_jax.data.splits import Splits
from icsl_jax.errors import UserError, require_extra
from icsl_jax.storage import identity
from icsl_jax.storage.run_folder import RunFolder
from icsl_jax.system.clock import Clock
from icsl_jax.training import auto_settings, hosts

logger = logging.getLogger(__name__)
_SILENT = logging.Logger("silent", logging.CRITICAL)


class Inputs(NamedTuple):
    settings: Settings
    method: MethodFile | None
    splits: Splits
    hashes: dict[str, str]
    """With the settings, they tell this run from others."""
    as_first_release: bool = False
    """That release began the run, so its choices and its rules for decoding hold."""


def read_inputs(
    config: Mapping[str, Any],
    clock: Clock,
    data: Data | None = None,
    workdir: str | os.PathLike[str] | None = None,
    as_first_release: bool = False,
) -> Inputs:
    with clock.phase("preparing"):
        given = flatten(config) | keys_for(data)
        splits = read_splits(make_settings(given).data, data)
        is_earlier = hosts.is_lead() and (
            as_first_release or _began_earlier(given, splits, workdir)
        )
        inputs = _choose(given, splits, bool(hosts.from_lead(is_earlier)), logger)
    _check_can_train(inputs.settings, inputs.splits)
    return inputs


def _began_earlier(
    given: Mapping[str, Any], splits: Splits, workdir: str | os.PathLike[str] | None
) -> bool:
    if workdir is not None:
        return RunFolder(Path(workdir)).is_of_earlier_format()
    if not any(
        RunFolder(each).is_of_earlier_format()
        for each in identity.default_workdirs(make_settings(given))
    ):
        return False
    earlier = _choose(given, splits, True, _SILENT)
    return RunFolder(
        identity.default_workdir(earlier.settings, earlier.hashes)
    ).is_of_earlier_format()


def _choose(
    given: Mapping[str, Any], splits: Splits, as_first_release: bool, logger: logging.Logger
) -> Inputs:
    chosen = {} if as_first_release else auto_settings.choose_dev_share(given, splits)
    asked = make_settings({**chosen, **given})
    splits = draw_splits(splits, asked.data, asked.seed, logger)
    if as_first_release:
        splits = replace(splits, lookups={})
        chosen = auto_settings.choose_as_first_release(given, len(splits.train))
    else:
        chosen |= auto_settings.choose(given, splits)
    if chosen:
        listed = ", ".join(f"{key}={value}" for key, value in chosen.items())
        logger.info("Chosen for %d utterances: %s.", len(splits.train), listed)
    settings, method = resolve_method(make_settings({**chosen, **given}))
    hashes = splits.hashes() | identity.teacher_hashes(settings) | identity.method_hash(method)
    return Inputs(settings, method, splits.for_task(settings.model.task), hashes, as_first_release)


def _check_can_train(settings: Settings, splits: Splits) -> None:
    if not any(utterance.intent or utterance.slots for utterance in splits.train):
        raise UserError(
            f"{splits.train[0].file} has no labels to learn for model.task={settings.model.task}. "
            'Give its records an "intent" or "slots", or name their column with --columns.'
        )
    if settings.train.patience and not splits.dev:
        raise UserError(
            "train.patience needs a dev set, and none is held out of this data. Give --dev."
        )
    if settings.model.intent_head == "cosine" and settings.data.intent_policy == "multi":
        raise UserError(
            "model.intent_head=cosine chooses one intent, so it cannot learn with "
            "data.intent_policy=multi. Set model.intent_head=linear."
        )
    if settings.train.tensorboard:
        require_extra("tensorboard", "tensorboardX")
    if jax.device_count() != jax.process_count() * jax.local_device_count():
        raise UserError(
            "The hosts have different numbers of devices. Give each the same, with "
            "CUDA_VISIBLE_DEVICES."
        )
