"""Finding a pretrained encoder, and reading its config and tokenizer with `transformers`."""

import json
from dataclasses import dataclass, fields, replace
from pathlib import Path

from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors

from icsl_jax import hub, provenance
from icsl_jax.architecture import Architecture
from icsl_jax.errors import UserError
from icsl_jax.model.encoder import ACTIVATIONS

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
_DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
}


@dataclass(frozen=True)
class Pretrained:
    folder: Path
    architecture: Architecture
    model_type: str = "bert"
    first_position: int = 0
    """RoBERTa counts positions from 2. The rows before that are left out of its table."""

    def sha256(self) -> str:
        """One hash over the weights, config and tokenizer."""
        return provenance.files_sha256(_matches(self.folder, _FILES))

    def weight_files(self) -> list[Path]:
        return _matches(self.folder, _WEIGHTS)

    def tokenizer(self, lowercase: bool = False, special_tokens: bool = True) -> Tokenizer:
        """The encoder's tokenizer. Both options are built into it, so they are saved with it."""
        from transformers import AutoConfig, AutoTokenizer

        try:
            # Named, because early checkpoints do not say that they are BERT.
            config = type(AutoConfig.for_model(self.model_type)).from_pretrained(self.folder)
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
        if isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
            # Words are tokenized one by one, and the encoder knows each with its leading space.
            tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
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
        # Its config alone first, so that no weights are fetched for another architecture.
        folder = hub.fetch(name, ["config.json"], lambda cached: (cached / "config.json").exists())
        if (folder / "config.json").is_file():
            _read_config(folder)
        folder = hub.fetch(name, _FILES, is_whole=lambda cached: not _lacks(cached))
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
    if config.get("model_type") == "distilbert":
        config |= {usual: config[key] for key, usual in _DISTILBERT_KEYS.items() if key in config}
        config["type_vocab_size"] = 0
    # Early BERT checkpoints leave these keys out, so the first value of each is the default.
    supported: dict[str, list[object]] = {
        "model_type": ["bert", "roberta", "xlm-roberta", "distilbert"],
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
    size = Architecture(
        **{key.name: config[key.name] for key in fields(Architecture) if key.name in config}
    )
    model_type = config.get("model_type", "bert")
    first = config.get("pad_token_id", 1) + 1 if model_type.endswith("roberta") else 0
    size = replace(size, max_position_embeddings=size.max_position_embeddings - first)
    return Pretrained(folder, size, model_type, first)
