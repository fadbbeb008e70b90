"""The model folder: weights, tokenizer and labels, which work alone and anywhere."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
from tokenizers import Tokenizer

from icsl_jax.config.keys import Settings
from icsl_jax.config.method_file import (
    METHOD,
    METHOD_FILES,
    Method,
    list_code,
    read_copy,
)
from icsl_jax.errors import UserError
from icsl_jax.model.spec import (
    ModelSpec,
    Params,
    Shapes,
)
from icsl_jax.storage import migrations
from icsl_jax.storage.description import Description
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
    if spec.scope:
        write_tensors(folder / SCOPE, spec.scope.arrays())
    described = Description.of(spec, asdict(without_paths(asdict(settings))))
    content = {"format_version": FORMAT_VERSION, **msgspec.to_builtins(described)}
    files = {"method_files": _method_files(folder)} if spec.custom else {}
    atomic.write_json(folder / DESCRIPTION, content | files)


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
        described = msgspec.convert(description, Description)
        if unknown := described.unknown_choice():
            raise _unknown(folder, unknown)
        scope = read_arrays(folder, SCOPE) if described.scope else None
        return described.to_spec(_read_tokenizer(folder), scope)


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
