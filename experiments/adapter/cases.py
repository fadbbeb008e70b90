"""The runs: what each is given, on dev or on test."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from experiments.no_settings.cases import FEW_SHOT, Case, Data
from icsl_jax import Utterance
from icsl_jax.config.keys import DataSettings
from icsl_jax.data import splits
from icsl_jax.data.loading import read_splits
from icsl_jax.data.record import plain, slots_in
from icsl_jax.inference.predictor import Predictor

ADDED = (0, 1, 3, 10, 30)
GROWING = (*FEW_SHOT, "snips", "mit_restaurant", "nlupp")
SNIPS_DOMAINS = (
    *("AddToPlaylist", "BookRestaurant", "GetWeather", "PlayMusic", "RateBook"),
    *("SearchCreativeWork", "SearchScreeningEvent"),
)
UNMARKED = {"mit_restaurant": ("Price", "Rating", "Dish"), "snips": ("state", "genre", "cuisine")}
"""The slot that each seed's train lacks."""
_NLUPP_DEV = tuple(f"fold{number}.json" for number in range(14, 20))
_DEV_LINES = 1_000
Lines = list[Utterance]


def cases(split: str) -> Iterator[Case]:
    for name in GROWING:
        for count in ADDED:  # With no lines nothing is drawn or trained, so seeds would not differ.
            measure = None if name in FEW_SHOT else partial(_confidence, name, split, ())
            data, seeds = partial(_added, name, split, count), (0, 1, 2) if count else (0,)
            yield Case(f"{count} lines {name}", data, seeds, measure=measure)
    for domain in SNIPS_DOMAINS:
        yield Case(f"names {domain}", partial(_snips_domain, domain, split, 0), [0])
        yield Case(f"values {domain}", partial(_snips_domain, domain, split, 3))
    yield Case("few nlupp", partial(_fold_of_nlupp, split))
    yield Case("few snips", partial(_few, "snips", split, lambda t, s: splits.sample(t, 10, 1, s)))
    yield Case("few restaurants8k", partial(_few, "restaurants8k_64", split, lambda t, _: t))
    for name in FEW_SHOT:
        yield Case(f"5-shot {name}", partial(_few, name, split, lambda t, _: t))
    for name, kinds in UNMARKED.items():
        measure = partial(_confidence, name, split, kinds)
        yield Case(f"unmarked {name}", partial(_unmarked, name, split), measure=measure)


@cache
def _parts(name: str) -> dict[str, Lines]:
    """NLU++ gives its first fold as train, its last six as dev and the others as test."""
    found = read_splits(DataSettings(name=f"{name}_5shot" if name in FEW_SHOT else name))
    train, dev, test = found.parts.values()
    if name == "nlupp":
        dev = [u for u in test if u.file.endswith(_NLUPP_DEV)]
        test = [u for u in test if not u.file.endswith(_NLUPP_DEV)]
    elif name == "restaurants8k_64":  # It has no dev set, so the rest of its train serves.
        known = {plain(u.text) for u in train}
        dev = [u for u in _parts("restaurants8k")["train"] if plain(u.text) not in known]
    return {"train": train, "dev": Random(0).sample(dev, min(len(dev), _DEV_LINES)), "test": test}


def _labels(name: str) -> dict[str, Any]:
    """By their names. NLU++ has descriptions too."""
    if name == "nlupp":
        listed = read_splits(DataSettings(name=name)).descriptions
        parts = {"intents": listed.intents, "slots": listed.slots}
        return {kind: {n: each.text for n, each in part.items()} for kind, part in parts.items()}
    train = _parts(name)["train"]
    intents = sorted({u.intent for u in train if u.intent})
    return {"intents": intents, "slots": sorted({slot.label for slot in slots_in(train)})}


def _listed(labels: dict[str, Any], train: Lines, test: Lines, folder: Path, **keys: Any) -> Data:
    (path := folder / "labels.json").write_text(json.dumps(labels))
    return {"train": train or None, "test": test, "config": {"data.labels": str(path), **keys}}


def _added(name: str, split: str, count: int, seed: int, folder: Path) -> Data:
    """A labels file, and some lines of train. Under one seed, more lines hold the fewer."""
    train = list(_parts(name)["train"])
    Random(seed).shuffle(train)
    keys = {"data.intent_policy": "multi"} if name == "nlupp" else {}
    return _listed(_labels(name), train[:count], _parts(name)[split], folder, **keys)


def _snips_domain(domain: str, split: str, count: int, seed: int, folder: Path) -> Data:
    """Its slots' names, each with the first `count` values in a shuffle of train."""
    train, test = ([u for u in _parts("snips")[s] if u.intent == domain] for s in ("train", split))
    Random(seed).shuffle(train)
    values: dict[str, dict[str, None]] = {}
    for slot in slots_in(train):
        values.setdefault(slot.label, {})[slot.value] = None
    slots = {name: {"examples": list(each)[:count]} for name, each in values.items()}
    return _listed({"slots": slots}, [], [replace(u, intent=None) for u in test], folder)


def _fold_of_nlupp(split: str, seed: int, _: Path) -> Data:
    """Test is as the data set has it: every other fold."""
    if split == "test":
        return {"config": {"data.name": "nlupp", "data.fold": seed + 1}}
    return {"test": _parts("nlupp")["dev"], "config": {"data.name": "nlupp", "data.fold": seed + 4}}


def _few(name: str, split: str, draw: Callable[[Lines, int], Lines], seed: int, _: Path) -> Data:
    return {"train": draw(_parts(name)["train"], seed), "test": _parts(name)[split]}


def _unmarked(name: str, split: str, seed: int, folder: Path) -> Data:
    """A labels file, and 200 lines in which one of its slots never comes."""
    lines, kind = _parts(name)["train"], UNMARKED[name][seed]
    others = [u for u in lines if all(slot.label != kind for slot in u.slots or ())]
    train = splits.sample(others, 0, 200 / len(others), seed)
    return _listed(_labels(name), train, _parts(name)[split], folder)


def _confidence(
    name: str, split: str, kinds: Sequence[str], model: Predictor, seed: int
) -> dict[str, float]:
    """The slots' mean confidence beside their precision: of all, or of the seed's own kind."""
    gold, rows, count = _parts(name)[split], [], 0
    for true, guess in zip(gold, model.predict(gold), strict=True):
        spans, found = (
            {
                (slot.start, slot.end, slot.kind): slot.confidence
                for slot in each.slots or ()
                if not kinds or slot.kind == kinds[seed]
            }
            for each in (true, guess)
        )
        rows += [(confidence, span in spans) for span, confidence in found.items()]
        count += len(spans)
    confidence, precision = np.mean(rows or [(0, 0)], axis=0).tolist()
    f1 = 2 * precision * len(rows) / (len(rows) + count)
    return {"confidence": confidence, "precision": precision, "f1": f1}
