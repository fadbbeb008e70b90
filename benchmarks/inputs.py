"""The encoders and data that the benchmarks run on. Nothing here needs the network."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers.pre_tokenizers import BertPreTokenizer

from icsl_jax import Utterance
from icsl_jax.data.bio import tags_from_slots
from icsl_jax.data.labels import Labels
from icsl_jax.data.words import Splitting, split_words
from icsl_jax.model.encoders.weights import source_names
from icsl_jax.model.joint import JointModel, new_param, param_shapes
from icsl_jax.model.spec import Architecture, NetworkSpec, is_head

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


def write_encoder(folder: Path, size: Architecture, train: Sequence[Utterance]) -> Path:
    """Random weights, and a vocabulary of the usual size that starts with the data's words."""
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

    splitter = BertPreTokenizer()
    words = Counter(word for u in train for word, _ in splitter.pre_tokenize_str(u.text.lower()))
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    vocabulary += [f"[unused{index}]" for index in range(size.vocab_size)]
    (folder / "vocab.txt").write_text("\n".join(vocabulary[: size.vocab_size]) + "\n", "utf-8")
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
