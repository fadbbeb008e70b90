"""What a run fixes as it begins, beside its settings: how it draws from its data."""

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from icsl_jax.config.keys import DataSettings, Settings
from icsl_jax.data import audit
from icsl_jax.data.labels import Labels
from icsl_jax.data.loading import QUIET, draw_splits
from icsl_jax.data.record import plain
from icsl_jax.data.splits import Splits, content_hash, hold_out
from icsl_jax.errors import UserError, list_names, raise_problems
from icsl_jax.storage import migrations, model_folder
from icsl_jax.storage.identity import seedless_recipe
from icsl_jax.storage.run_folder import FORMAT_VERSION, find_model, find_models, run_of
from icsl_jax.storage.trained_lines import may_have_learnt

_NEW_RUN = {
    "format_version": FORMAT_VERSION,
    "learnt_before": "",
    "earlier_stage": "",
    "sample_seed": None,
    "groups": "",  # A number for each line of train, to draw as another run has drawn.
}
Origin = dict[str, Any]


def origin_of(config: Mapping[str, Any], splits: Splits) -> Origin:
    """From a run's config.json. `splits` are as they were read."""
    groups = migrations.stored_groups(config, splits.train) or config["groups"]
    return {key: config[key] for key in _NEW_RUN} | {"groups": groups}


def new_origin(settings: Settings, splits: Splits) -> Origin:
    """`splits` are as they were read. Data that would teach noise, or undo a stage, is refused."""
    raise_problems(list(map(str, audit.rejected(splits))))
    origin, data = dict(_NEW_RUN), settings.data
    if model := settings.model.start_from and find_model(settings.model.start_from):
        _check_keeps_labels(model_folder.read_spec(model).labels, settings, splits)
        origin["earlier_stage"] = _recipe_of_stage(model, settings.seed)
    if data.folds or (data.dev_share and not splits.dev):
        # A score on a model's own guesses would say nothing.
        stays = np.array([utterance.is_predicted for utterance in splits.train], bool)
        if model:
            stays |= may_have_learnt(model, splits.train)
            if not data.folds and _leaves_no_fair_dev(splits, stays, data):
                stays[:] = True
        if model or stays.any():
            # Stored, since a finished run must find its dev set again without that model.
            origin["learnt_before"] = base64.b64encode(np.packbits(stays).tobytes()).decode()
    return _as_teacher_drew(origin, settings, splits) if settings.distil.teacher else origin


def _leaves_no_fair_dev(splits: Splits, stays: np.ndarray, data: DataSettings) -> bool:
    """If most of dev has been learnt, the rest is the newest lines, which are the hard cases."""
    learnt = frozenset(plain(u.text) for u in compress(splits.train, stays))
    whole = hold_out(splits, data.shots, data.dev_share).dev
    return 2 * sum(plain(u.text) in learnt for u in whole) > len(whole)


def _as_teacher_drew(origin: Origin, settings: Settings, splits: Splits) -> Origin:
    """Another draw would give a student the teacher's lines, through its labels, and more."""
    model = find_models(settings.distil.teacher)[0]
    description = model_folder.read_description(model)
    if DataSettings(**description["settings"]["data"]).is_sampled:
        origin = origin | {"sample_seed": description["sample_seed"]}
    if settings.model.start_from or not (run := run_of(model)):
        return origin
    config = run.read_config()
    theirs = origin_of(config, splits)
    alike = origin | {key: theirs[key] for key in ("groups", "learnt_before")}
    if alike == origin:
        return origin
    train = draw_splits(with_origin(splits, alike), settings.data, settings.seed, QUIET).train
    return alike if content_hash(train) == config["hashes"]["train"] else origin


def _recipe_of_stage(model: Path, seed: int) -> str:
    """A hash, if a run of this seed made the model. Each seed's chain is then of one recipe."""
    if not (run := run_of(model)) or (config := run.read_config())["seed"] != seed:
        return ""
    return hashlib.sha256(json.dumps(seedless_recipe(config), sort_keys=True).encode()).hexdigest()


def with_origin(splits: Splits, origin: Origin) -> Splits:
    """Splits as they were read, ready to be drawn as this run draws them."""
    bits = np.unpackbits(np.frombuffer(base64.b64decode(origin["learnt_before"]), np.uint8))
    numbers = map(int, origin["groups"].split())
    return replace(
        migrations.upgrade_splits(splits, origin["format_version"]),
        groups={plain(u.text): number for u, number in zip(splits.train, numbers, strict=False)},
        learnt_before=frozenset(plain(u.text) for u in compress(splits.train, bits)),
        sample_seed=origin["sample_seed"],
    )


def _check_keeps_labels(known: Labels, settings: Settings, splits: Splits) -> None:
    splits = splits.for_task(settings.model.task)
    present = Labels.from_data(splits.train, known.intent_policy, listed=splits.lacking_intents())
    intents = [
        known.intents[i] for s, i in known.intent_sets.items() if s not in present.intent_sets
    ]
    slots = {*present.slots, *splits.lacking_slots()}
    if absent := [*intents, *(slot for slot in known.slots if slot not in slots)]:
        is_joint = settings.model.task == "joint"
        raise UserError(
            f"Train has no example of {len(absent)} of the labels that {settings.model.start_from} "
            f"knows ({list_names(absent, 5)}), so training would make it forget them. Put the "
            "files that it was trained on and the new ones in one folder, and train on that"
            f"{'' if is_joint else ' with model.task=joint'}. If it had --labels, give that "
            "again. To drop those labels, leave out --start-from."
        )
