"""Recipes that between them pair up the choices: task, labels, heads, fold, sample and method."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

import icsl_jax
from icsl_jax.data.benchmarks import BENCHMARKS
from tests import commands, tiny

METHODS = commands.ROOT / "experiments/methods"
BIGRAM = {"model.slot_head": "bigram", "model.slot_prior_penalty": 5.0}
COSINE = {"model.intent_head": "cosine", "model.pooling": "mean", "train.intent_names": True}
SETS = {"data.intent_policy": "multi", "model.intent_head": "token_cosine", "model.pooling": "mean"}
SAMPLE = {"data.shots": 4, "seed": 1}
FOLD = {"data.path": "nlupp_large", "data.fold": 2}
RECIPES = {
    "priors, cosine, sample": BIGRAM | COSINE | SAMPLE | {"train.swapped_copies": 2},
    "priors, sets, fold": BIGRAM | SETS | FOLD | {"train.masked_values": 0.2},
    "intents, counted sets, sample": SAMPLE
    | {"model.task": "intent", "data.intent_policy": "multi", "data.path": "sets"},
    "slots, crf, fold": FOLD | {"model.task": "slots", "model.slot_head": "crf"},
    "priors, softmax, lora": {"model.slot_prior_penalty": 5.0, "method.path": METHODS / "lora.py"},
    "own heads and decoder": {"method.path": METHODS / "spans.py"},
}


@dataclass
class Trained:
    run: Path
    data: str
    config: dict
    metrics: dict

    @property
    def gold(self):
        return self.run / "gold/test.jsonl"

    @property
    def answers(self):
        return commands.read_json_lines(self.run / "predictions/test.jsonl")


def lines(count, first=0):
    """Texts that differ, bar a few that every call gives."""
    found = tiny.utterances(count, first)
    return [
        u if u.intent == "greet" else replace(u, text=f"{u.text} {first + number}")
        for number, u in enumerate(found)
    ]


def with_sets(utterances):
    return [
        replace(u, intent=f"{u.intent}#timed") if any(s.label == "time" for s in u.slots) else u
        for u in utterances
    ]


def write_nlupp(folder):
    (folder / "banking").mkdir(parents=True)
    for number, file in enumerate(list(BENCHMARKS["nlupp"].sha256)[:-1]):
        records = [
            {
                "text": u.text,
                "intents": u.intents,
                "slots": {s.label: {"text": s.value, "span": [s.start, s.end]} for s in u.slots},
            }
            for u in with_sets(lines(10, 10 * number))
        ]
        (folder / file).write_text(json.dumps(records))
    names = {
        "intents": ["alarm", "flight", "greet", "timed", "weather"],
        "slots": ["city", "from", "half", "hour", "time", "to"],
    }
    described = {kind: {n: {"description": f"is it {n}"} for n in names[kind]} for kind in names}
    (folder / "ontology.json").write_text(json.dumps(described))


@pytest.fixture(scope="package")
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data_dir")
    write_nlupp(folder / "nlupp")
    for name, change in (("plain", list), ("sets", with_sets)):
        (folder / name).mkdir()
        tiny.write_records(folder / name / "train.jsonl", change(lines(120)))
        tiny.write_records(folder / name / "test.jsonl", change(lines(40, 200)))
    return folder


@pytest.fixture(autouse=True)
def _benchmarks(data_dir, monkeypatch):
    monkeypatch.setenv("ICSL_DATA_DIR", str(data_dir))


@pytest.fixture(scope="package")
def quick(config, one_layer, data_dir):
    """A model that is half taught, so that many of its answers are near ties."""
    return config | {
        "model.encoder": one_layer,
        "data.path": str(data_dir / "plain"),
        "train.epochs": 1,
        "train.keep": "last",
    }


@pytest.fixture(scope="package")
def train_recipe(quick, data_dir, tmp_path_factory):
    def train(name):
        config = quick | {"train.epochs": 6} | RECIPES[name]
        if config["data.path"] == "sets":
            config["data.path"] = str(data_dir / "sets")
        run = tmp_path_factory.mktemp("run")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ICSL_DATA_DIR", str(data_dir))
            return Trained(run, config["data.path"], config, icsl_jax.train(config, run))

    return train


@pytest.fixture(params=RECIPES)
def recipe(request, train_recipe):
    return train_recipe(request.param)
