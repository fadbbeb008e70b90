"""Finding a pretrained encoder, and reading its config and tokenizer with `transformers`."""

import hashlib
import json
from dataclasses import dataclass, fields
from pathlib import Path

from tokenizers import Tokenizer, normalizers, processors

from icsl_jax import hub
from icsl_jax.architecture import Architecture
from icsl_jax.errors import UserError
from icsl_jax.model.encoder import ACTIVATIONS

_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
_VOCABULARIES = ("tokenizer.json", "vocab.txt")
_FILES = (
    "config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    *_VOCABULARIES,
    *_WEIGHTS,
)


@dataclass(frozen=True)
class Pretrained:
    folder: Path
    architecture: Architecture

    def sha256(self) -> str:
        """One hash over the weights, config and tokenizer."""
        digest = hashlib.sha256()
        for path in _matches(self.folder, _FILES):
            with path.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        return digest.hexdigest()

    def weight_files(self) -> list[Path]:
        return _matches(self.folder, _WEIGHTS)

    def tokenizer(self, lowercase: bool = False, special_tokens: bool = True) -> Tokenizer:
        """The encoder's tokenizer. Both options are built into it, so they are saved with it."""
        from transformers import AutoTokenizer, BertConfig

        try:
            # Named, because early checkpoints do not say that they are BERT.
            config = BertConfig.from_pretrained(self.folder)
            loaded = AutoTokenizer.from_pretrained(
                self.folder, config=config, trust_remote_code=False
            )
            tokenizer = Tokenizer.from_str(loaded.backend_tokenizer.to_str())
        except Exception as error:  # `tokenizers` raises nothing narrower.
            raise UserError(
                f"The tokenizer in {self.folder} cannot be loaded as a fast tokenizer: {error}"
            ) from None
        if tokenizer.get_vocab_size() > self.architecture.vocab_size:
            raise UserError(
                f"The tokenizer in {self.folder} has {tokenizer.get_vocab_size()} pieces, but the "
                f"encoder has {self.architecture.vocab_size}. Use the tokenizer that the encoder "
                "was trained with."
            )
        if lowercase:
            steps = [normalizers.Lowercase(), tokenizer.normalizer]
            tokenizer.normalizer = normalizers.Sequence(
                [step for step in steps if step is not None]
            )
        if not special_tokens:
            tokenizer.post_processor = processors.Sequence([])
        return tokenizer


def find_encoder(name: str) -> Pretrained:
    """The encoder in a folder, or under a Hub id."""
    folder = Path(name)
    if not folder.is_dir():
        if not hub.is_hub_id(name):
            raise UserError(
                f"model.encoder: the folder {name} does not exist. Give a folder or a Hub id."
            )
        folder = hub.fetch(name, _FILES, is_whole=lambda cached: not _lacks(cached))
    if lacking := _lacks(folder):
        raise UserError(f"The encoder {name} has no {lacking}")
    return Pretrained(folder, _read_architecture(folder / "config.json"))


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


def _read_architecture(path: Path) -> Architecture:
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not JSON ({error}). Fetch the encoder again.") from None
    # Early BERT checkpoints leave these keys out, so the first value of each is the default.
    supported: dict[str, list[object]] = {
        "model_type": ["bert"],
        "position_embedding_type": ["absolute"],
        "is_decoder": [False],
        "hidden_act": list(ACTIVATIONS),
    }
    for key, values in supported.items():
        if config.get(key, values[0]) not in values:
            raise UserError(
                f"{path}: {key} is {config[key]}, which is not supported. Use an encoder with "
                f"{', '.join(map(str, values))}."
            )
    return Architecture(
        **{key.name: config[key.name] for key in fields(Architecture) if key.name in config}
    )
