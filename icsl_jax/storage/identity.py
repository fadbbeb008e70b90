"""What tells one run from another: its settings and its inputs."""

import hashlib
import json
import logging
import re
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from icsl_jax.config.keys import DataSettings, ModelSettings, Settings
from icsl_jax.config.method_file import Method
from icsl_jax.config.method_inputs import IMPORTED
from icsl_jax.config.settings import KEYS, TESTS, flatten
from icsl_jax.data.loading import read_unlabelled
from icsl_jax.data.splits import Splits, content_hash, fields_hash
from icsl_jax.errors import UserError
from icsl_jax.model.adapter.files import find_adapter
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.model.encoders.sentence import Preprocessing, preprocessing, sentence_encoder
from icsl_jax.storage import migrations, model_folder, provenance
from icsl_jax.storage.run_folder import RunFolder, find_model, find_models
from icsl_jax.system.checksums import files_sha256

logger = logging.getLogger(__name__)
RUNS = Path("runs")
_NOT_PART_OF_THE_RECIPE = (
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
_READING_RECORDS = ("prepare", "augment", "annotate", "batches", "context", "features", "metrics")
RECIPE_KEYS = KEYS.keys() - {*_NOT_PART_OF_THE_RECIPE, TESTS}


def settings_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config keys in a config.json, dotted."""
    return flatten({section.name: config[section.name] for section in fields(Settings)})


def recipe(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Of nested or dotted config keys, those that decide a run's results."""
    return {
        key: value
        for key, value in flatten(keys).items()
        if key not in _NOT_PART_OF_THE_RECIPE and not key.startswith(TESTS)
    }


def seedless_recipe(config: Mapping[str, Any], by_stage: bool = True) -> dict[str, Any]:
    """From a config.json: what the runs of one recipe have in common, whatever their seeds.

    `by_stage` knows an earlier stage of the same seed by its recipe, and not by its weights.
    """
    # Each seed draws its own sample, which may mark other synonyms too.
    drawn = ("train", "synonyms") if DataSettings(**config["data"]).is_sampled else ()
    hashes = {name: value for name, value in config["hashes"].items() if not name.startswith(drawn)}
    keys = recipe(settings_of(config)) | {"seed": None}
    if by_stage and (earlier := config["earlier_stage"]):
        keys["model.start_from"], hashes["encoder"] = None, earlier
    return keys | {"hashes": hashes}


def fingerprint(settings: Settings, hashes: Mapping[str, str]) -> str:
    content = json.dumps([recipe(asdict(settings)), hashes], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()


def new_workdir(settings: Settings, hashes: Mapping[str, str]) -> Path:
    """The hash only keeps names apart. A run is found again by what it has stored."""
    return RUNS / f"{_prefix(settings)}{fingerprint(settings, hashes)[:10]}"


def default_workdirs(settings: Settings) -> list[Path]:
    """Those that exist for data of this name, whatever their settings."""
    return sorted(RUNS.glob(_prefix(settings) + "[0-9a-f]" * 10))


def _prefix(settings: Settings) -> str:
    data = settings.data
    path = data.path or ("" if data.name else data.labels)
    name = Path(path).resolve().stem if path else data.title
    return "".join(f"{word}-" for word in re.findall(r"\w+", name))


def pool_hash(splits: Splits, data: DataSettings) -> dict[str, str]:
    """Of all that a sample is drawn from, which is what the runs of several seeds share."""
    return {"pool": content_hash(splits.train)} if data.is_sampled else {}


def method_hashes(method: Method | None, splits: Splits) -> dict[str, str]:
    """With those of the records' other fields, which only a method's hooks can read."""
    if not method:
        return {}
    parts = splits.parts if method.hooks.intersection(_READING_RECORDS) else {}
    return method.hashes() | {f"{name}'s fields": fields_hash(parts[name]) for name in parts}


def teacher_hashes(settings: Settings) -> dict[str, str]:
    if not settings.distil.teacher:
        return {}
    return {
        "teacher": ",".join(map(model_sha256, find_models(settings.distil.teacher))),
        "unlabelled": content_hash(read_unlabelled(settings)),
    }


def model_sha256(folder: Path) -> str:
    return files_sha256(model_folder.files(folder))


def encoder_hash_if_here(model: ModelSettings, format_version: int) -> dict[str, str]:
    """Of what training starts from. A run that has finished needs no download, and no encoder."""
    try:
        if model.start_from:
            return {"encoder": model_sha256(find_model(model.start_from, download=False))}
        if model.system == "intent_gating":
            return {}
        encoder = find_encoder(model.encoder, download=False)
        files = sentence_encoder(model, encoder, download=False).files
        stored = migrations.stored_preprocessing(format_version)
        before = Preprocessing(**stored) if stored else preprocessing(model.encoder, encoder, False)
        adapter = [find_adapter(model.adapter)] if model.adapter else []
        return {"encoder": encoder.sha256([*files, *before.files, *adapter])}
    except UserError:
        logger.warning("%s is not here, so it was not checked for changes.", model.starting_point)
        return {}


def differences(folder: RunFolder, settings: Settings, hashes: Mapping[str, str]) -> list[str]:
    """How the run in `folder`, if there is one, differs from the run that is asked for."""
    if not folder.exists():
        return []
    stored = folder.read_config()
    then, now = recipe(settings_of(stored)), recipe(asdict(settings))
    if stored["earlier_stage"] and hashes.get("encoder") == stored["hashes"].get("encoder"):
        then["model.start_from"] = now["model.start_from"]  # A study's folder may have moved.
    found = [
        f"{key}: {then.get(key)!r} there, {now.get(key)!r} now"
        for key in now | then
        if then.get(key) != now.get(key)
    ]
    if ("method" in stored["hashes"]) != ("method" in hashes):
        there = stored["method"]["path"]
        found.append(f"method.path: {there!r} there, {settings.method.path!r} now")
    if ("lookups" in stored["hashes"]) != ("lookups" in hashes):
        found.append("the data has gained or lost its lookup tables")
    titles = {
        "labels": f"the labels in {settings.data.labels or settings.data.title}",
        "traffic": "the unlabelled text",
        "lookups": "the lookup tables",
        "label sets": "the label sets",
        "pool": "the data that train is drawn from",
        "encoder": f"the {'model' if settings.model.start_from else 'encoder'} "
        + settings.model.starting_point,
        "teacher": f"the teacher {settings.distil.teacher}",
        "unlabelled": "the unlabelled text",
        "method": f"the method file {settings.method.path} (the run's copy is {folder.method})",
    }
    for name, value in hashes.items():
        title, was_watched = titles.get(name, name), False
        if name.startswith(("method.", IMPORTED)):
            file = name.removeprefix(IMPORTED)
            title = f"the file in {name}" if file == name else f"{file}, which the method uses,"
            was_watched = not provenance.other_versions(stored)  # Other code may not hash it.
        if stored["hashes"].get(name, None if was_watched else value) != value:
            found.append(f"the content of {title} has changed")
    return found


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
    folder.check_can_write(settings.train, "method" in hashes, bool(settings.data.label_sets))
