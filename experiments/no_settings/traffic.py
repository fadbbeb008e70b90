"""Rejection as users meet it: real messages, a round of corrections, and a listed intent."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from sklearn.metrics import roc_auc_score

import icsl_jax
from experiments.no_settings.case import Case, Data, with_labels
from experiments.no_settings.measures import rejected
from icsl_jax import Utterance
from icsl_jax.data import benchmarks, splits
from icsl_jax.inference.predictor import Predictor

SHOP_MEASURES = ("served after calibrating", "AUROC for right answers", "right answers rejected")
LABELLED, CORRECTIONS = 100, 30


def cases(split: str) -> Iterator[Case]:
    yield Case("shop", partial(_shop, split), measure=partial(_of_shop, split))
    scope = partial(rejected, lambda: _snips()[split])
    yield Case("scope few", partial(_few, split), measure=scope)
    yield Case("scope listed", partial(_listed, split), measure=scope)
    yield Case("corrected, afresh", partial(_corrected, split, False), measure=scope)
    yield Case("corrected, from the first model", partial(_corrected, split, True), measure=scope)


@cache
def _messages() -> dict[str, list[Utterance]]:
    """HINT3's curekart. Its traffic is dealt in turn to dev, on which we choose, and to test."""
    folder = benchmarks.locate("hint3_curekart")
    traffic = [
        replace(each, intent="oos") if each.intent == "NO_NODES_DETECTED" else each
        for each in icsl_jax.read(folder / "test.csv")
    ]
    return {
        "train": icsl_jax.read(folder / "train.csv"),
        "dev": traffic[::2],
        "test": traffic[1::2],
    }


def _shop(split: str, *_: object) -> Data:
    return {"train": _messages()["train"], "test": _messages()[split]}


def _of_shop(split: str, model: Predictor, seed: int) -> dict[str, float]:
    labelled = Random(seed).sample(_messages()["dev"], LABELLED)
    gold = _messages()[split]
    with TemporaryDirectory() as scratch:
        icsl_jax.calibrate(model.folders[0], labelled, scratch)
        rest = [each for each in gold if not any(each is other for other in labelled)]
        served = icsl_jax.evaluate(scratch, rest)["served_accuracy"]
    answers = model.predict(gold)
    is_right = [true.intent == guess.intent for true, guess in zip(gold, answers, strict=True)]
    auroc = roc_auc_score(is_right, [each.in_scope_confidence for each in answers])
    lost = sum(a.out_of_scope and right for a, right in zip(answers, is_right, strict=True))
    return dict(zip(SHOP_MEASURES, (served, float(auroc), lost / sum(is_right)), strict=True))


@cache
def _snips() -> dict[str, list[Utterance]]:
    return splits.by_split(icsl_jax.read("snips"))


def _few(split: str, seed: int, *_: object) -> Data:
    return {"train": splits.sample(_snips()["train"], 10, 1.0, seed), "test": _snips()[split]}


def _listed(split: str, seed: int, folder: Path) -> Data:
    train, test = _few(split, seed).values()
    intents = [*sorted({each.intent for each in train}), "talk_to_an_agent"]
    return with_labels({"intents": intents}, train, test, folder)


def _corrected(split: str, starts_from: bool, seed: int, folder: Path) -> Data:
    """The few examples, and the requests that their model is least sure of."""
    data = _few(split, seed)
    icsl_jax.train({"seed": seed}, folder / "first", data={"train": data["train"]})
    asked = Random(seed).sample(_snips()["train"], 10 * CORRECTIONS)
    answers = icsl_jax.load(folder / "first").predict(asked)
    hardest = sorted(zip(answers, asked, strict=True), key=lambda pair: pair[0].confidence)
    train = [*data["train"], *(line for _, line in hardest[:CORRECTIONS])]
    keys = {"model.start_from": str(folder / "first")} if starts_from else {}
    return data | {"train": train, "config": keys}
