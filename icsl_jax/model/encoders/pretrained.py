"""Finding a pretrained encoder, and reading its config."""

import json
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import filter as matching
from pathlib import Path, PurePath
from typing import Any

from icsl_jax.errors import UserError
from icsl_jax.model.encoders import bert, deberta, distilbert, electra, modernbert, mpnet, roberta
from icsl_jax.model.spec import ACTIVATION_NAMES, Architecture
from icsl_jax.system import hub
from icsl_jax.system.checksums import files_sha256

_CONFIG, _WHOLE, _INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
_SHARDS = "model-*-of-*.safetensors"
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "spm.model")
_FILES = (
    _CONFIG,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    *_VOCABULARIES,
    _WHOLE,
    _SHARDS,
)
_FAMILIES = {
    "bert": bert.BERT,
    "roberta": roberta.ROBERTA,
    "xlm-roberta": roberta.ROBERTA,
    "camembert": roberta.ROBERTA,
    "distilbert": distilbert.DISTILBERT,
    "mpnet": mpnet.MPNET,
    "electra": electra.ELECTRA,
    "deberta-v2": deberta.DEBERTA,
    "modernbert": modernbert.MODERNBERT,
}
"""By the `model_type` of a checkpoint's config."""
_CONVERT = (
    "import sys, transformers as t; name, out, *rest = sys.argv[1:]; "
    "[kind.from_pretrained(name, revision=(*rest, None)[0]).save_pretrained(out) "
    "for kind in (t.AutoModel, t.AutoTokenizer)]"
)


@dataclass(frozen=True)
class Pretrained:
    folder: Path
    architecture: Architecture
    config: dict[str, Any]
    model_type: str

    @property
    def family(self) -> bert.Family:
        return _FAMILIES[self.model_type]

    def sha256(self, more: Sequence[Path] = ()) -> str:
        """One hash over the weights, config and tokenizer, and any further files."""
        files = [path for pattern in _FILES for path in sorted(self.folder.glob(pattern))]
        return files_sha256(list(dict.fromkeys([*files, *weight_files(self.folder), *more])))

    def vocabularies(self) -> list[str]:
        return [name for name in _VOCABULARIES if (self.folder / name).is_file()]


def find_encoder(name: str, download: bool = True) -> Pretrained:
    """The encoder in a folder, or under a Hub id."""
    folder = Path(name)
    if not folder.is_dir():
        _read_hub_config(name, download)
        folder = hub.fetch(name, (*_FILES, _INDEX), _is_whole, download)
    if (folder / "icsl.json").is_file() or (folder / "model/icsl.json").is_file():
        raise UserError(f"{name} is a trained model, not an encoder. Give it as --start-from.")
    # Read first, so that another architecture is refused by its name whatever else is missing.
    encoder = _read_config(folder) if (folder / _CONFIG).is_file() else None
    _check_files(name, [path.name for path in folder.glob("*") if path.is_file()])
    assert encoder
    if missing := [path.name for path in weight_files(folder) if not path.is_file()]:
        raise UserError(f"The encoder {name} lacks {missing[0]}. Fetch it again.")
    return encoder


def check_encoder(name: str) -> None:
    """Refuse what `find_encoder` would, as far as that shows without fetching the weights."""
    if Path(name).is_dir():
        find_encoder(name)
        return
    _read_hub_config(name, download=True)
    if not ((folder := hub.cached(name, _FILES)) and _is_whole(folder)):
        _check_files(name, hub.list_files(name))


def _read_hub_config(name: str, download: bool) -> None:
    """Before the rest, so that no weights are fetched for another architecture."""
    if not hub.is_hub_id(name):
        raise UserError(
            f"model.encoder: the folder {name} does not exist. Give a folder or a Hub id."
        )
    folder = hub.fetch(name, [_CONFIG], lambda cached: (cached / _CONFIG).exists(), download)
    if (folder / _CONFIG).is_file():
        _read_config(folder)


def _is_whole(folder: Path) -> bool:
    """Whether a folder in the Hub's cache needs nothing more."""
    has_vocabulary = any((folder / name).is_file() for name in _VOCABULARIES)
    weights = weight_files(folder)
    return has_vocabulary and bool(weights) and all(map(Path.is_file, [folder / _CONFIG, *weights]))


def _check_files(name: str, files: Collection[str]) -> None:
    if _CONFIG not in files:
        raise UserError(
            f"The encoder {name} has no {_CONFIG}. Give a folder that `save_pretrained` wrote."
        )
    if _WHOLE not in files and _INDEX not in files and not matching(files, _SHARDS):
        source, revision = (name, None) if Path(name).is_dir() else hub.split_revision(name)
        out = f"./{PurePath(source).name or 'encoder'}-safetensors"
        command = shlex.join(["python", "-c", _CONVERT, source, out, *filter(None, [revision])])
        raise UserError(
            f"The encoder {name} has no {_WHOLE}, and pickled weights (pytorch_model.bin) are "
            f"never read. If you trust them, convert them once, and then give {out} as the "
            f"encoder:\n  pip install torch sentencepiece\n  {command}"
        )
    if not any(name in files for name in _VOCABULARIES):
        raise UserError(
            f"The encoder {name} has no tokenizer.json or vocab.txt. Save its tokenizer beside it."
        )


def weight_files(folder: Path) -> list[Path]:
    """As `transformers` chooses: the one file, or else the shards that the index names."""
    if (folder / _WHOLE).is_file():
        return [folder / _WHOLE]
    if not (folder / _INDEX).is_file():
        return sorted(folder.glob(_SHARDS))
    named = read_json(folder / _INDEX).get("weight_map")
    if not isinstance(named, dict) or not named:
        raise UserError(f"{folder / _INDEX} names no shards. Fetch the encoder again.")
    return sorted({folder / PurePath(str(name)).name for name in named.values()})


def _read_config(folder: Path) -> Pretrained:
    config = read_json(folder / _CONFIG)
    try:
        # Early BERT checkpoints leave these keys out.
        bert.require("model_type", kind := config.get("model_type", "bert"), list(_FAMILIES))
        bert.require("is_decoder", config.get("is_decoder", False), [False])
        architecture = _FAMILIES[kind].architecture(config)
        if architecture.family == "bert":
            key = "position_embedding_type"
            bert.require(key, config.get(key, "absolute"), ["absolute"])
        bert.require("hidden_act", architecture.hidden_act, ACTIVATION_NAMES)
    except UserError as error:
        raise UserError(f"{folder / _CONFIG}: {error}") from None
    return Pretrained(folder, architecture, config, kind)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise UserError(
            f"{path} is not a JSON object ({error}). Fetch the encoder again."
        ) from None
