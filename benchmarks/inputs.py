"""The encoders and data that the benchmarks run on. Nothing here needs the network."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from tokenizers import BertWordPieceTokenizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from benchmarks.bundled import TOKENIZER_VARIABLE
from icsl_jax import UserError, Utterance
from icsl_jax.config.files import read_config
from icsl_jax.data.bio import tags_from_slots
from icsl_jax.data.labels import Labels
from icsl_jax.data.words import Splitting, split_words
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.model.encoders.weights import source_names
from icsl_jax.model.joint import JointModel, new_param, param_shapes
from icsl_jax.model.spec import Architecture, NetworkSpec, is_head
from icsl_jax.training.blocks import MOST_STEPS, StepBlock, make_blocks
from icsl_jax.training.resolve import resolve_config
from icsl_jax.training.setup import TrainSetup
from icsl_jax.training.step import State
from icsl_jax.training.train import prepare

BERT = "google-bert/bert-base-uncased"
SIZES = {
    "base": Architecture(),
    "minilm": Architecture(hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "tiny": Architecture(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64
    ),
}


def atis_or_demo() -> str:
    """For checks that must work offline."""
    root = os.environ.get("ICSL_DATA_DIR")
    if root and Path(root, "atis").is_dir():
        return "atis"
    print("ICSL_DATA_DIR holds no atis/, so the demo data stands in for it.", flush=True)
    return "demo"


def bert_or_random() -> str:
    """BERT-base if it has been downloaded, and otherwise random weights of its size."""
    try:
        find_encoder(BERT, download=False)
    except UserError:
        print(f"{BERT} is not here, so random weights stand in for it.", flush=True)
        return "base"
    return BERT


def bert_tokenizer() -> Path | None:
    """Its folder in the bundle, if that is in use."""
    folder = os.environ.get(TOKENIZER_VARIABLE)
    return Path(folder) if folder else None


def prepare_atis(
    data: str, encoder: Path, keys: Mapping[str, Any] = {}
) -> tuple[TrainSetup, State]:
    """What `icsl train --config atis` would start from."""
    config = read_config("atis", {"data.name": data, "model.encoder": str(encoder), **keys})
    return prepare(resolve_config(asdict(config)))


def usual_blocks(setup: TrainSetup, steps: int | None = None) -> Iterator[StepBlock]:
    """Blocks of the usual shape without end, of as many steps as a call has or of `steps`."""
    capacity = steps or setup.steps_per_call
    blocks = make_blocks(setup.feed.plan, 0, range(1, 10**9), capacity, lambda _: False)
    return (block for block in blocks if block.shape == setup.feed.plan.shape)


def packed_batches(data: str, encoder: Path) -> dict[str, np.ndarray]:
    """Those of one call on a GPU, for a peer to train on."""
    setup, _ = prepare_atis(data, encoder, {"train.swapped_copies": 0})
    block = next(usual_blocks(setup, MOST_STEPS))
    batches = block.batches(setup.feed.examples)._asdict().items()
    return {name: array[: len(block.steps)] for name, array in batches if array is not None}


def write_encoder(folder: Path, size: Architecture, train: Sequence[Utterance]) -> Path:
    """Random weights, with the bundle's tokenizer or else one made from the data's words."""
    folder.mkdir(parents=True)
    rng, tensors = np.random.default_rng(0), {}
    for name, shape in param_shapes(JointModel(NetworkSpec(size, Labels((), ())))).items():
        if not is_head(name):
            sources = source_names(name)
            parts = np.split(new_param(name, shape, rng), len(sources), axis=-1)
            for source, part in zip(sources, parts, strict=True):
                tensors[source] = np.ascontiguousarray(part.T if name.endswith("kernel") else part)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", **asdict(size)}))
    if tokenizer := bert_tokenizer():
        for file in tokenizer.iterdir():
            shutil.copyfile(file, folder / file.name)
        return folder

    splitter = BertPreTokenizer()
    words = Counter(word for u in train for word, _ in splitter.pre_tokenize_str(u.text.lower()))
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    vocabulary += [f"[unused{index}]" for index in range(size.vocab_size)]
    (folder / "vocab.txt").write_text("\n".join(vocabulary[: size.vocab_size]) + "\n", "utf-8")
    # As on the Hub. Without it a run would spend seconds importing `transformers`.
    BertWordPieceTokenizer(str(folder / "vocab.txt")).save(str(folder / "tokenizer.json"))
    return folder


def write_split(folder: Path, utterances: Sequence[Utterance], count: int) -> None:
    """`count` utterances in the three-file format, repeated as often as that takes."""
    folder.mkdir(parents=True)
    lines = []
    for utterance in utterances:
        spans = split_words(utterance, Splitting("spaces"))
        words, tags = (
            (utterance.text[a:b] for a, b in spans),
            tags_from_slots(spans, utterance.slots or ()),
        )
        lines.append((" ".join(words), " ".join(tags), utterance.intent))
    for column, name in enumerate(("seq.in", "seq.out", "label")):
        with (folder / name).open("w", encoding="utf-8") as stream:
            stream.writelines(f"{lines[index % len(lines)][column]}\n" for index in range(count))
