"""Finding a pretrained encoder, and reading its config."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icsl_jax.errors import UserError
from icsl_jax.model.encoders import bert, distilbert, roberta
from icsl_jax.model.spec import ACTIVATION_NAMES, Architecture
from icsl_jax.system import hub
from icsl_jax.system.checksums import files_sha256

_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json")
_FILES = (
    "config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    *_VOCABULARIES,
    *_WEIGHTS,
)
_FAMILIES = {
    "bert": bert.BERT,
    "roberta": roberta.ROBERTA,
    "xlm-roberta": roberta.ROBERTA,
    "distilbert": distilbert.DISTILBERT,
}
"""By the `model_type` of a checkpoint's config."""


@dataclass(frozen=True)
class Pretrained:
    folder: Path
    architecture: Architecture
    config: dict[str, Any]

    @property
    def model_type(self) -> str:
        # Early checkpoints do not say that they are BERT.
        return self.config.get("model_type", "bert")

    @property
    def family(self) -> bert.Family:
        return _FAMILIES[self.model_type]

    def sha256(self) -> str:
        """One hash over the weights, config and tokenizer."""
        return files_sha256(_matches(self.folder, _FILES))

    def weight_files(self) -> list[Path]:
        return _matches(self.folder, _WEIGHTS)


def find_encoder(name: str, download: bool = True) -> Pretrained:
    """The encoder in a folder, or under a Hub id."""
    folder = Path(name)
    if not folder.is_dir():
        if not hub.is_hub_id(name):
            raise UserError(
                f"model.encoder: the folder {name} does not exist. Give a folder or a Hub id."
            )
        # Its config alone first, so that no weights are fetched for another architecture.
        folder = hub.fetch(
            name, ["config.json"], lambda cached: (cached / "config.json").exists(), download
        )
        if (folder / "config.json").is_file():
            _read_config(folder)
        folder = hub.fetch(name, _FILES, lambda cached: not _lacks(cached), download)
    if (folder / "icsl.json").is_file() or (folder / "model/icsl.json").is_file():
        raise UserError(f"{name} is a trained model, not an encoder. Give it as --start-from.")
    # Read first, so that another architecture is refused by its name whatever else is missing.
    encoder = _read_config(folder) if (folder / "config.json").is_file() else None
    if (lacking := _lacks(folder)) or encoder is None:
        raise UserError(f"The encoder {name} has no {lacking}")
    return encoder


def _lacks(folder: Path) -> str | None:
    if not (folder / "config.json").is_file():
        return "config.json. Give a folder that `save_pretrained` wrote."
    if not _matches(folder, _WEIGHTS):
        return (
            "model.safetensors. Pickled weights (pytorch_model.bin) are never read: load the "
            "model and its tokenizer once with `transformers`, call `save_pretrained(FOLDER)` on "
            "both, and give that folder."
        )
    if not _matches(folder, _VOCABULARIES):
        return "tokenizer.json or vocab.txt. Save its tokenizer beside it."
    return None


def _matches(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


def _read_config(folder: Path) -> Pretrained:
    path = folder / "config.json"
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not JSON ({error}). Fetch the encoder again.") from None
    # Early BERT checkpoints leave these keys out, so the first value of each is the default.
    supported: dict[str, Sequence[object]] = {
        "model_type": list(_FAMILIES),
        "position_embedding_type": ["absolute"],
        "is_decoder": [False],
    }
    for key, values in supported.items():
        _check_supported(path, key, config.get(key, values[0]), values)
    architecture = _FAMILIES[config.get("model_type", "bert")].architecture(config)
    _check_supported(path, "hidden_act", architecture.hidden_act, ACTIVATION_NAMES)
    return Pretrained(folder, architecture, config)


def _check_supported(path: Path, key: str, value: object, supported: Sequence[object]) -> None:
    if value not in supported:
        raise UserError(
            f"{path}: {key} is {value}, which is not supported. Use an encoder with "
            f"{', '.join(map(str, supported))}."
        )
