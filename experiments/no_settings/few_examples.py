"""The runs with few examples or none, on which the adapter is judged: on dev, or on test."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any

from experiments.no_settings.case import FEW_SHOT, Case, Data, with_labels
from experiments.no_settings.measures import rejected, slot_confidence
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
    for name in FEW_SHOT:
        yield Case(f"5-shot {name}", partial(_few, name, split))
    yield Case("slots snips", partial(_ten_of_snips, split))
    yield Case("slots restaurants8k", partial(_few, "restaurants8k_64", split))
    yield Case("sets nlupp", partial(_fold, split), measure=partial(_rejected_of_fold, split))
    for name in GROWING:
        test = partial(_part, name, split)
        slots = None if name in FEW_SHOT else partial(slot_confidence, test, ())
        # With no lines nothing is drawn or trained, so seeds would not differ.
        alone = slots or partial(rejected, test)
        yield Case(f"0 lines {name}", partial(_added, name, split, 0), [0], measure=alone)
        for count in ADDED[1:]:
            yield Case(f"{count} lines {name}", partial(_added, name, split, count), measure=slots)
    for domain in SNIPS_DOMAINS:
        yield Case(f"domain {domain}", partial(_snips_domain, domain, split, 0), [0])
        yield Case(f"domain {domain}, values", partial(_snips_domain, domain, split, 3))
    for name, kinds in UNMARKED.items():
        measure = partial(slot_confidence, partial(_part, name, split), kinds)
        yield Case(f"unmarked {name}", partial(_unmarked, name, split), measure=measure)


def _part(name: str, split: str) -> Lines:
    return _parts(name)[split]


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


def _added(name: str, split: str, count: int, seed: int, folder: Path) -> Data:
    """A labels file, and some lines of train. Under one seed, more lines hold the fewer."""
    train = list(_parts(name)["train"])
    Random(seed).shuffle(train)
    keys = {"data.intent_policy": "multi"} if name == "nlupp" else {}
    return with_labels(_labels(name), train[:count], _parts(name)[split], folder, **keys)


def _snips_domain(domain: str, split: str, count: int, seed: int, folder: Path) -> Data:
    """Its slots' names, each with the first `count` values in a shuffle of train."""
    train, test = ([u for u in _parts("snips")[s] if u.intent == domain] for s in ("train", split))
    Random(seed).shuffle(train)
    values: dict[str, dict[str, None]] = {}
    for slot in slots_in(train):
        values.setdefault(slot.label, {})[slot.value] = None
    slots = {name: {"examples": list(each)[:count]} for name, each in values.items()}
    return with_labels({"slots": slots}, [], [replace(u, intent=None) for u in test], folder)


def _fold(split: str, seed: int, *_: object) -> dict[str, Any]:
    """Of NLU++. Test is as the data set has it: every other fold."""
    if split == "test":
        return {"config": {"data.name": "nlupp", "data.fold": seed + 1}}
    return {"test": _parts("nlupp")["dev"], "config": {"data.name": "nlupp", "data.fold": seed + 4}}


def _rejected_of_fold(split: str, model: Predictor, seed: int) -> dict[str, float]:
    test = _fold(split, seed).get("test") or read_splits(DataSettings("nlupp", fold=seed + 1)).test
    return rejected(lambda: test, model, seed)


def _few(name: str, split: str, *_: object) -> dict[str, Lines]:
    return {"train": _parts(name)["train"], "test": _parts(name)[split]}


def _ten_of_snips(split: str, seed: int, _: Path) -> Data:
    whole = _few("snips", split)
    return whole | {"train": splits.sample(whole["train"], 10, 1.0, seed)}


def _unmarked(name: str, split: str, seed: int, folder: Path) -> Data:
    """A labels file, and 200 lines in which one of its slots never comes."""
    lines, kind = _parts(name)["train"], UNMARKED[name][seed]
    others = [u for u in lines if all(slot.label != kind for slot in u.slots or ())]
    train = splits.sample(others, 0, 200 / len(others), seed)
    return with_labels(_labels(name), train, _parts(name)[split], folder)
