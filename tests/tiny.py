"""A tiny random encoder, and made-up data that it can learn in seconds."""

import json
import random
import re
import string

import numpy as np
from safetensors.numpy import save_file
from tokenizers import BertWordPieceTokenizer

from icsl_jax import Slot, Utterance

CITIES = ["Oslo", "Lima", "San Jose", "Köln", "Winston-Salem", "İzmir", "北京"]
TIMES = ["noon", "5:30pm", "7 am"]
PATTERNS = [
    ("flight", "fly to [CITY](to)"),
    ("flight", "fly from [CITY](from) to [CITY](to) at [TIME](time)."),
    ("flight", "to [CITY](to) at [TIME](time)."),
    ("flight", "[CITY](from) to [CITY](to) 🙂 now"),
    ("flight", "订去[CITY](to)的票"),
    ("weather", "[CITY](city)'s weather"),
    ("weather", "is it cold in [CITY](city)?"),
    ("alarm", "wake me at [TIME](time)"),
    ("alarm", "wake me at [6](hour)[am](half)"),
    ("greet", "hello"),
]
RASA_YAML = """\
nlu:
- intent: flight
  examples: |
    - fly from [Oslo]{"entity": "city", "role": "from"} to [Lima]{"entity": "city", "role": "to"}
    - fly from [Lima]{"entity": "city", "role": "from"} to [Oslo]{"entity": "city", "role": "to"}
- intent: alarm
  examples: |
    - wake me at [noon](time)
- intent: alarm#flight
  examples: |
    - wake me at [noon](time), fly to [Oslo]{"entity": "city", "role": "to"}
- intent: out_of_scope
  examples: |
    - is it cold
- synonym: "12:00"
  examples: |
    - noon
    - midday
"""
FIVE_SHOT_YAML = """\
nlu:
- intent: flight
  examples: |
    - fly to [Oslo](city)
    - fly to [Lima](city) now
    - fly from [Lima](city)
    - fly from [Oslo](city) to [Lima](city)
    - fly now
- intent: weather
  examples: |
    - weather in [Oslo](city)
    - is it cold in [Lima](city)
    - weather now
    - is it cold
    - [Lima](city) weather
- intent: wake_me
  examples: |
    - wake me at [noon](time)
    - wake me at [7 am](time)
    - wake me now
    - at [noon](time) wake me
    - wake me
- lookup: city
  examples: |
    - San Jose
    - Salem
"""
TEMPLATES = """\
list hour | 6; 7
list clock | {hour} am; {hour} pm
list opening | hello

# trips
slot to, destination | where to fly to | Oslo; Lima; San Jose
slot at, time | at what time | {clock}; noon
intent flight, fly | fly to it
fly to {to}
fly to {to} at {at}
intent weather | is it cold
is it cold in {to}
weather at {at}
replies
at {at}

# clocks
slot time | at what time | {clock}; noon
slot city | in it | Oslo; Salem
intent wake_me | wake me
wake me at {time}
wake me in {city} at {time}
intent hello | hello
hello from {city}
"""
_WORDS = (
    "fly to from at now weather is it cold in wake me hello oslo lima san jose noon am pm salem"
)
VOCABULARY = list(
    dict.fromkeys(
        [
            *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
            *_WORDS.split(),
            *string.ascii_lowercase + string.digits + string.punctuation + "北京订去的票",
            *(f"##{character}" for character in string.ascii_lowercase + string.digits),
        ]
    )
)
SIZES = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "max_position_embeddings": 96,
}
FAMILIES = {
    "roberta": {},
    "xlm-roberta": {},
    "camembert": {},
    "distilbert": {"hidden_dim": 48},
    "mpnet": {"max_position_embeddings": 98},
    "electra": {"embedding_size": 16},
    "deberta-v2": {
        "relative_attention": True,
        "position_biased_input": False,
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
        "pos_att_type": "p2c|c2p",
        "position_buckets": 8,
        "max_relative_positions": 12,
    },
    "modernbert": {
        "num_hidden_layers": 3,
        "global_attn_every_n_layers": 2,
        "local_attention": 6,
        "local_rope_theta": 50.0,
        **dict.fromkeys((f"{name}_token_id" for name in ("pad", "bos", "eos", "cls", "sep")), 0),
    },
}
"""What each adds to `SIZES`. Their reaches are short, so that short sequences pass them."""


def marked(markup, intent=None):
    """The utterance that `fly to [Oslo](city)` stands for."""
    text, slots = "", []
    for plain, value, label in re.findall(r"([^[]*)(?:\[(.*?)\]\((.*?)\))?", markup):
        text += plain
        if value:
            slots.append(Slot(len(text), len(text) + len(value), label, value))
            text += value
    return Utterance(text, intent, tuple(slots))


def utterances(count, seed=0):
    rng = random.Random(seed)
    values = {"CITY": CITIES, "TIME": TIMES}
    chosen = (PATTERNS[index % len(PATTERNS)] for index in range(count))
    return [
        marked(re.sub("CITY|TIME", lambda match: rng.choice(values[match[0]]), pattern), intent)
        for intent, pattern in chosen
    ]


def write_records(path, records):
    lines = (json.dumps(record.to_dict(), ensure_ascii=False) + "\n" for record in records)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def write_three_files(folder, words, tags, labels):
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in (("seq.in", words), ("seq.out", tags), ("label", labels)):
        (folder / name).write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return folder


def encoder_tensors(deviation=0.05):
    """Tensors as `transformers` names them. None is left at 0 or 1, where a mix-up would hide."""
    hidden, wide = SIZES["hidden_size"], SIZES["intermediate_size"]
    tables = {
        "word": len(VOCABULARY),
        "position": SIZES["max_position_embeddings"],
        "token_type": 2,
    }
    modules = {"embeddings.LayerNorm": (hidden,), "pooler.dense": (hidden, hidden)}
    for layer in range(SIZES["num_hidden_layers"]):
        inside = {
            f"attention.self.{part}": (hidden, hidden) for part in ("query", "key", "value")
        } | {
            "attention.output.dense": (hidden, hidden),
            "attention.output.LayerNorm": (hidden,),
            "intermediate.dense": (wide, hidden),
            "output.dense": (hidden, wide),
            "output.LayerNorm": (hidden,),
        }
        modules |= {f"encoder.layer.{layer}.{name}": shape for name, shape in inside.items()}
    shapes = {
        f"embeddings.{name}_embeddings.weight": (rows, hidden) for name, rows in tables.items()
    }
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    return {
        name: rng.normal(name.endswith("LayerNorm.weight"), deviation, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def write_encoder(folder, tensors=None, **config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", **SIZES, **config}))
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n", encoding="utf-8")
    save_file(tensors or encoder_tensors(), folder / "model.safetensors", {"format": "pt"})
    return folder


def write_tokenizer(folder, pieces=VOCABULARY, lowercase=True):
    """A tokenizer.json, with no tokenizer_config.json."""
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    BertWordPieceTokenizer(vocabulary, lowercase=lowercase).save(str(folder / "tokenizer.json"))


def write_prompt(folder, prompt):
    """As sentence-transformers stores the text that goes before every input."""
    config = {"prompts": {"query": prompt, "document": ""}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(config))
    modules = folder / "modules.json"
    if not modules.exists():
        modules.write_text('[{"path": "", "type": "sentence_transformers.models.Transformer"}]')
