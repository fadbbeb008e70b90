"""Which run a command asks for, and whether a folder holds that run or another."""

import hashlib
import json
import logging
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from icsl_jax.config.method_file import MethodFile
from icsl_jax.config.settings import TESTS, ModelSettings, Settings, flatten, is_method_key
from icsl_jax.data.loading import read_unlabelled
from icsl_jax.data.splits import content_hash
from icsl_jax.errors import UserError
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.storage import model_folder
from icsl_jax.storage.run_folder import RunFolder, find_model, find_models
from icsl_jax.system.checksums import files_sha256

logger = logging.getLogger(__name__)
RUNS = Path("runs")
NOT_PART_OF_THE_RECIPE = (
    # These fit a run to its machine, as the number of devices does.
    "train.checkpoint_every",
    "train.profile",
    "train.tensorboard",
    "train.accumulation",
    "train.remat",
    # A method is known by its content, wherever its file lies.
    "method.path",
    # Test can be scored once training has ended, as can the further sets under `TESTS`.
    "train.score_test",
)
_FIRST_RELEASE = {
    "data": "name path dev_path test_path format encoding folds fold intent_policy "
    "out_of_scope_share max_length lowercase special_tokens",
    "model": "encoder start_from system pooling slot_head task dropout",
    "train": "epochs max_steps batch_size swapped_copies learning_rate head_rate_factor "
    "slot_loss_weight share_tag_parts warmup_ratio weight_decay adam_epsilon "
    "adam_bias_correction keep batching precision deterministic",
    "distil": "teacher unlabelled_path",
}
_FIRST_KEYS = {"seed"} | {
    f"{section}.{name}" for section, names in _FIRST_RELEASE.items() for name in names.split()
}
"""Never add to these. A later key counts only where it is set, so that folders keep their names."""
_DEFAULTS = flatten(asdict(Settings()))


def recipe(config: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that decide a run's results, from settings as a dict or from a config.json."""
    values = _DEFAULTS | flatten(config)
    return {
        key: value
        for key, value in values.items()
        if key not in NOT_PART_OF_THE_RECIPE
        and not key.startswith(TESTS)
        and (key in _FIRST_KEYS or is_method_key(key) or value != _DEFAULTS.get(key, value))
    }


def fingerprint(settings: Settings, hashes: Mapping[str, str]) -> str:
    content = json.dumps([recipe(asdict(settings)), hashes], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()


def default_workdir(settings: Settings, hashes: Mapping[str, str]) -> Path:
    return RUNS / f"{_prefix(settings)}{fingerprint(settings, hashes)[:10]}"


def default_workdirs(settings: Settings) -> list[Path]:
    """Those that exist for data of this name, whatever their settings."""
    return sorted(RUNS.glob(_prefix(settings) + "?" * 10))


def _prefix(settings: Settings) -> str:
    data = settings.data
    name = Path(data.path).resolve().stem if data.path else data.title
    return "".join(f"{word}-" for word in re.findall(r"\w+", name))


def method_hash(method: MethodFile | None) -> dict[str, str]:
    return {"method": method.sha256} if method else {}


def teacher_hashes(settings: Settings) -> dict[str, str]:
    if not settings.distil.teacher:
        return {}
    return {
        "teacher": ",".join(map(model_sha256, find_models(settings.distil.teacher))),
        "unlabelled": content_hash(read_unlabelled(settings)),
    }


def model_sha256(folder: Path) -> str:
    return files_sha256(model_folder.files(folder))


def encoder_hash_if_here(model: ModelSettings) -> dict[str, str]:
    """Of what training starts from. A run that has finished needs no download, and no encoder."""
    try:
        if model.start_from:
            return {"encoder": model_sha256(find_model(model.start_from, download=False))}
        if model.system == "intent_gating":
            return {}
        return {"encoder": find_encoder(model.encoder, download=False).sha256()}
    except UserError:
        logger.warning("%s is not here, so it was not checked for changes.", model.starting_point)
        return {}


def differences(folder: RunFolder, settings: Settings, hashes: Mapping[str, str]) -> list[str]:
    """How the run in `folder`, if there is one, differs from the run that is asked for."""
    folder.check_can_write(settings.train, with_method="method" in hashes)
    if not folder.exists():
        return []
    stored = folder.read_config()
    then, now = recipe(stored), recipe(asdict(settings))
    found = []
    for key in now | then:
        there, here = (side.get(key, _DEFAULTS.get(key)) for side in (then, now))
        if there != here:
            found.append(f"{key}: {there!r} there, {here!r} now")
    if ("method" in stored["hashes"]) != ("method" in hashes):
        there = stored.get("method", {}).get("path", "")
        found.append(f"method.path: {there!r} there, {settings.method.path!r} now")
    if ("lookups" in stored["hashes"]) != (
        "lookups" in hashes
    ) and not folder.is_of_earlier_format():
        found.append("the data has gained or lost its lookup tables")
    titles = {
        "lookups": "the lookup tables",
        "encoder": f"the {'model' if settings.model.start_from else 'encoder'} "
        + settings.model.starting_point,
        "teacher": f"the teacher {settings.distil.teacher}",
        "unlabelled": "the unlabelled text",
        "method": f"the method file {settings.method.path} (the run's copy is {folder.method})",
    }
    return found + [
        f"the content of {titles.get(name, name)} has changed"
        for name, value in hashes.items()
        if stored["hashes"].get(name, value) != value
    ]


def check_belongs_to(
    folder: RunFolder,
    settings: Settings,
    hashes: Mapping[str, str],
    advice: str = "Choose another --workdir, or delete that folder.",
) -> None:
    """Refuse a folder that holds another run, or files that a run would overwrite."""
    if found := differences(folder, settings, hashes):
        listed = "".join(f"  {difference}\n" for difference in found)
        raise UserError(f"{folder.path} holds a different run:\n{listed}{advice}")
