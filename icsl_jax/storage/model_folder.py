"""The model folder: weights, tokenizer and labels, which work alone and anywhere."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_args

from tokenizers import Tokenizer

from icsl_jax.confidence.calibration import Calibration
from icsl_jax.config.keys import Settings
from icsl_jax.config.method_file import (
    METHOD,
    METHOD_FILES,
    Method,
    list_code,
    read_copy,
)
from icsl_jax.config.settings import choices_of
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.labels import Labels
from icsl_jax.data.slot_priors import SlotPriors
from icsl_jax.data.synonyms import ANY_SLOT, Synonyms
from icsl_jax.data.words import JOINS, SINGLES, Splitting, Unit
from icsl_jax.errors import UserError
from icsl_jax.model.spec import (
    ACTIVATION_NAMES,
    FAMILIES,
    POOLING_MODES,
    STEP_KINDS,
    Architecture,
    CustomCode,
    HeadScales,
    ModelSpec,
    NetworkSpec,
    Params,
    SentenceModules,
    Shapes,
    Step,
)
from icsl_jax.rejection.scope import CustomScope, Scope
from icsl_jax.storage import migrations
from icsl_jax.storage.sharing import without_paths
from icsl_jax.system import atomic
from icsl_jax.system.checksums import (
    DamagedFileError,
    files_sha256,
    holds_tensors,
    read_tensors,
    write_tensors,
)

FORMAT_VERSION = 5
DESCRIPTION, TOKENIZER, WEIGHTS = "icsl.json", "tokenizer.json", "model.safetensors"
GRAPH = "model.onnx"
"""An export has this in place of the weights."""
SCOPE = "scope.safetensors"
TRAINED_LINES = "trained_lines.safetensors"
"""Prediction does not read it, so a model is whole without it."""
CARD = "README.md"
WRITTEN = (DESCRIPTION, TOKENIZER, WEIGHTS, SCOPE, TRAINED_LINES, METHOD, METHOD_FILES, CARD)
"""All that a run may put in its model folder."""


def write_weights(folder: Path, params: Params) -> None:
    """They are read back, so that scoring `params` is scoring the file."""
    path = folder / WEIGHTS
    write_tensors(path, params)
    atomic.sync(path)
    if not holds_tensors(path, params):
        raise UserError(
            f"{WEIGHTS} did not read back as it was written, so the model was not kept. Check the "
            "disk, and repeat the command."
        )


def write_tokenizer(folder: Path, spec: ModelSpec) -> None:
    atomic.write_text(folder / TOKENIZER, spec.aligner.tokenizer.to_str())


def write_description(folder: Path, spec: ModelSpec, settings: Settings) -> None:
    """All but the weights and the tokenizer. A method that the model needs must be there first."""
    network, sizes = spec.network, spec.network.architecture.to_dict()
    word_rules = asdict(spec.aligner.splitting)
    description: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "labels": asdict(network.labels),
        "architecture": sizes,
        "intent_head": network.intent_head,
        "slot_head": network.slot_head,
        "pooling": network.pooling,
        "sentence": network.sentence._asdict(),
        "scope_on_last_layer": network.scope_on_last_layer,
        "system": network.system,
        "splitting": word_rules.pop("unit"),
        "word_rules": word_rules,
        "symbol_names": spec.aligner.symbol_names,
        "max_length": spec.aligner.max_length,
        "calibration": asdict(spec.calibration),
        "synonyms": spec.synonyms.without_types(),
        "sample_seed": spec.sample_seed,
        "settings": asdict(without_paths(asdict(settings))),
    }
    if spec.synonyms.by_slot.keys() - {ANY_SLOT}:
        description["slot_synonyms"] = spec.synonyms.by_slot
    if spec.custom:
        description["custom"] = spec.custom._asdict()
        description["method_files"] = _method_files(folder)
    description["punctuation_slots"] = sorted(spec.punctuation_slots)
    if priors := spec.slot_priors:
        description["slot_priors"] = {k: v for k, v in asdict(priors).items() if k != "labels"}
    if spec.scope:
        description["scope"] = True
        write_tensors(folder / SCOPE, spec.scope.arrays())
    atomic.write_json(folder / DESCRIPTION, description)


def is_export(folder: Path) -> bool:
    return (folder / GRAPH).is_file() and not (folder / WEIGHTS).is_file()


def files(folder: Path) -> list[Path]:
    """What this model holds if it is whole."""
    names = [DESCRIPTION, TOKENIZER, GRAPH if is_export(folder) else WEIGHTS]
    # A missing or damaged description is reported by whoever reads it.
    with suppress(OSError, ValueError, KeyError, TypeError):
        description = dict(json.loads((folder / DESCRIPTION).read_bytes()))
        names += [SCOPE] if description.get("scope") else []
        names += [f"{METHOD_FILES}/{name}" for name in description.get("method_files", ())]
    return [folder / name for name in names]


def is_whole(folder: Path) -> bool:
    needed = files(folder)
    try:
        for path in {folder / WEIGHTS, folder / SCOPE}.intersection(needed):
            read_tensors(path)
    except DamagedFileError:
        return False
    return not is_export(folder) and all(path.is_file() for path in needed)


def read_description(folder: Path) -> dict[str, Any]:
    if missing := [path.name for path in files(folder) if not path.is_file()]:
        raise damaged(folder, f"it lacks {' and '.join(missing)}")
    with _reading_description(folder):
        description: dict[str, Any] = json.loads((folder / DESCRIPTION).read_bytes())
        if (version := description["format_version"]) > FORMAT_VERSION:
            raise UserError(
                f"{folder} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade icsl-jax."
            )
        return migrations.upgrade_model(description)


def read_spec(folder: Path) -> ModelSpec:
    description = read_description(folder)
    with _reading_description(folder):
        labels, sentence = description["labels"], description["sentence"]
        steps = tuple(Step(*step) for step in sentence["steps"])
        network = NetworkSpec(
            Architecture(**description["architecture"]),
            Labels(**labels | {kind: tuple(labels[kind]) for kind in ("intents", "slots")}),
            description["slot_head"],
            description["pooling"],
            description["system"],
            description["intent_head"],
            SentenceModules(tuple(sentence["modes"]), steps, sentence["skipped"]),
            description["scope_on_last_layer"],
            scales=HeadScales.of(description["settings"]["model"]),
        )
        rules = description["word_rules"].items()
        frozen: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in rules}
        splitting, max_length = (
            Splitting(description["splitting"], **frozen),
            description["max_length"],
        )
        _check_known(folder, network, splitting)
        untyped, priors = description["synonyms"], description["slot_priors"]
        spells = network.system == "intent_gating"
        symbol_names = description["symbol_names"]
        aligner = Aligner(_read_tokenizer(folder), splitting, max_length, spells, symbol_names)
        custom = description["custom"] and _custom_code(**description["custom"])
        kind = CustomScope if custom and "in_scope_score" in custom.hooks else Scope
        return ModelSpec(
            replace(network, special_ids=aligner.special_ids),
            aligner,
            Calibration(**description["calibration"]),
            Synonyms(description.get("slot_synonyms") or ({ANY_SLOT: untyped} if untyped else {})),
            custom,
            kind(**read_arrays(folder, SCOPE)) if description.get("scope") else None,
            frozenset(description["punctuation_slots"]),
            slot_priors=priors and SlotPriors(network.labels, **priors),
            task=description["settings"]["model"]["task"],
            sample_seed=description["sample_seed"],
        )


def _custom_code(sha256: str, hooks: list[str], shapes: dict[str, list[int]]) -> CustomCode:
    return CustomCode(sha256, tuple(hooks), {name: tuple(each) for name, each in shapes.items()})


def _check_known(folder: Path, network: NetworkSpec, splitting: Splitting) -> None:
    """A choice that this release lacks would otherwise be run as its default."""
    choices: list[tuple[str, str, Sequence[str]]] = [
        *(
            (name, getattr(network, name), choices_of(f"model.{name}"))
            for name in ("system", "pooling", "intent_head", "slot_head")
        ),
        ("intent_policy", network.labels.intent_policy, choices_of("data.intent_policy")),
        ("hidden_act", network.architecture.hidden_act, ACTIVATION_NAMES),
        ("family", network.architecture.family, list(FAMILIES)),
        ("splitting", splitting.unit, get_args(Unit)),
        *(("word rule", rule, [*JOINS, *SINGLES]) for rule in splitting.joins + splitting.singles),
        *(("pooling mode", mode, POOLING_MODES) for mode in network.sentence.modes),
        *(("module", step.kind, STEP_KINDS) for step in network.sentence.steps),
    ]
    for name, value, known in choices:
        if value not in known:
            raise _unknown(folder, f"the {name} {value!r}")


@contextmanager
def _reading_description(folder: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError) as error:
        cause = f"{DESCRIPTION} cannot be read ({type(error).__name__}: {error})"
        raise damaged(folder, cause) from None


def read_method(folder: Path, spec: ModelSpec, trust_code: bool) -> tuple[Method, Settings]:
    """Run the file that this model predicts with. Gives it with the settings that it was given."""
    assert spec.custom
    path = folder / METHOD
    if not path.is_file():
        raise damaged(folder, f"it lacks {METHOD}")
    if hashlib.sha256(path.read_bytes()).hexdigest() != spec.custom.sha256:
        raise damaged(folder, f"{METHOD} is not the file that it was trained with")
    description = read_description(folder)
    if description["method_files"] not in (None, _method_files(folder)):
        raise damaged(folder, f"{METHOD_FILES}/ does not hold the files that it was trained with")
    if not trust_code:
        raise UserError(
            f"This model has its own {spec.custom}, so loading it runs the code in "
            f"{list_code(path)}. Read it, and if you trust it give --trust-code, or "
            "trust_code=True in Python."
        )
    return read_copy(path, description["settings"])


def _method_files(folder: Path) -> dict[str, str]:
    copies = folder / METHOD_FILES
    return {
        path.relative_to(copies).as_posix(): files_sha256([path])
        for path in sorted(copies.rglob("*"))
        if path.is_file() and not path.name.startswith(".") and path.suffix != ".pyc"
    }


def read_params(folder: Path, shapes: Shapes) -> Params:
    return checked_params(folder, read_weights(folder), shapes)


def checked_params(folder: Path, params: Params, shapes: Shapes) -> Params:
    """The folder's weights, which must be exactly those in `shapes`."""
    for name, shape in shapes.items():
        if name not in params or params[name].shape != shape:
            raise damaged(folder, f"{WEIGHTS} has no tensor {name} of shape {shape}")
    if unknown := sorted(params.keys() - shapes.keys()):
        raise _unknown(folder, f"the tensors {', '.join(unknown[:10])}")
    return params


def read_weights(folder: Path) -> Params:
    if is_export(folder):
        raise UserError(f"{folder} is an export. Give the model that it was made from.")
    return read_arrays(folder, WEIGHTS)


def read_arrays(folder: Path, name: str) -> Params:
    try:
        return read_tensors(folder / name)
    except DamagedFileError as error:
        raise damaged(folder, str(error)) from None


def _read_tokenizer(folder: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(folder / TOKENIZER))
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise damaged(folder, f"{TOKENIZER} cannot be read ({error})") from None


def damaged(folder: Path, cause: str) -> UserError:
    return UserError(
        f"The model in {folder} is incomplete or damaged: {cause}. Copy it again, or train it "
        "again in another --workdir."
    )


def _unknown(folder: Path, what: str) -> UserError:
    return UserError(
        f"The model in {folder} has {what}, which this release does not know. Load it with the "
        "code that trained it, or upgrade icsl-jax."
    )
