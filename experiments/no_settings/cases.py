"""The runs: what each trains on, and what is measured of its model."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import icsl_jax
from benchmarks import retyping
from experiments.no_settings import few_examples, traffic
from experiments.no_settings.case import FEW_SHOT, Case, Data, with_labels
from experiments.no_settings.measures import rejected
from icsl_jax import Utterance
from icsl_jax.data import benchmarks, conversion, splits
from icsl_jax.data.record import means_out_of_scope, plain
from icsl_jax.data.splits import by_split
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.mistakes import slot_values

MPNET = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
OTHER_SECTORS = "runs/other_sectors"
"""An adapter that has not met the benchmarks' sectors. experiments/corpus/README.md makes it."""


def cases(split: str = "test") -> list[Case]:
    """Only those with few examples, and those of traffic, can be scored on dev."""
    few = list(few_examples.cases(split))
    unseen = [
        replace(case, name=f"other sectors, {case.name}", config={"model.adapter": OTHER_SECTORS})
        for case in few
        if case.name.startswith(("0 lines", "domain", "slots", "sets", "5-shot"))
    ]
    return [*few, *unseen, *traffic.cases(split), *(_on_test_alone() if split == "test" else ())]


def _on_test_alone() -> Iterator[Case]:
    for name in FEW_SHOT:
        five, ten = (partial(_without_dev, f"{name}_{shots}shot") for shots in (5, 10))
        yield Case(f"10-shot {name}", ten)
        yield Case(f"mpnet {name}", five, [0], {"model.encoder": MPNET})
    yield Case("5-shot hwu64, codes", _with_codes)
    yield Case("slots mit_restaurant", partial(_sampled, "mit_restaurant"))
    for name in FEW_SHOT:
        scope = partial(rejected, partial(_test_of, name))
        yield Case(f"traffic {name}", partial(_listed, name, _ten_unlabelled), measure=scope)
        weighed = partial(_weighed_as_skewed, name)
        yield Case(f"skewed {name}", partial(_listed, name, _skewed), measure=weighed)
        yield Case(f"half {name}", partial(_listed, name, _half_of_the_intents))
    yield Case("sets mixatis", lambda *_: "mixatis_clean")
    for title, has_tables in (("lookups with", True), ("lookups without", False)):
        yield Case(title, partial(_as_rasa, has_tables), measure=_recall_of_new_values)
    yield Case("scope banking77_oos", _ten_of_banking, measure=_caught_at_five_percent)
    demo = icsl_jax.load_config("demo").to_dict()
    demo_scope = partial(rejected, lambda: _parts("demo")["test"])
    yield Case("scope demo", lambda *_: None, config=demo, measure=demo_scope)
    snips_scope = partial(rejected, lambda: _parts("snips")["test"])
    yield Case("scope punctuated", _punctuated, measure=snips_scope)
    yield Case("scope one line", partial(_sampled, "snips", shots=1), measure=snips_scope)
    fraction = {"data.fraction": 0.15}
    yield Case("scope snips", lambda *_: "snips", config=fraction, measure=snips_scope)
    mixed_scope = partial(rejected, lambda: icsl_jax.read(_mixsnips()["test"]))
    yield Case("scope mixsnips", _mixsnips, measure=mixed_scope)
    german = partial(rejected, lambda: icsl_jax.read(benchmarks.locate("xsid") / "de.test.conll"))
    multilingual = {"model.encoder": MULTILINGUAL}
    yield Case("whole xsid", lambda *_: "xsid", config=multilingual, measure=german)
    for name in ("hwu64", "clinc150"):
        yield Case(f"whole {name}", lambda *_, name=name: name, [0])
    yield Case("whole snips_cased", lambda *_: "snips_cased", [0], measure=_retyped)
    yield Case("whole mixsnips_clean", _mixsnips, [0])


@cache
def _parts(name: str) -> dict[str, list[Utterance]]:
    return by_split(icsl_jax.read(name))


def _without_dev(name: str, *_: object) -> dict[str, list[Utterance]]:
    return {split: examples for split, examples in _parts(name).items() if split != "dev"}


def _with_codes(*_: object) -> Data:
    parts = _without_dev("hwu64_5shot")
    names = sorted({example.intent for example in parts["train"]})
    return {
        split: [
            replace(example, intent=f"INT_{names.index(example.intent):02}") for example in examples
        ]
        for split, examples in parts.items()
    }


def _sampled(name: str, seed: int, *_: object, shots: int = 10) -> dict[str, list[Utterance]]:
    """`shots` examples an intent or, where there are no intents, 200 in all."""
    train, test = (_parts(name)[split] for split in ("train", "test"))
    shots = shots if train[0].intent else 0
    return {"train": splits.sample(train, shots, 200 / len(train), seed), "test": test}


def _test_of(name: str) -> list[Utterance]:
    return _parts(f"{name}_5shot")["test"]


def _names(name: str) -> list[str]:
    return sorted({example.intent for example in _parts(f"{name}_5shot")["train"]})


def _listed(name: str, train: Callable[[str, int], Any] | None, seed: int, folder: Path) -> Data:
    """With a file of the intents' names, and no descriptions."""
    lines = train(name, seed) if train else []
    return with_labels({"intents": _names(name)}, lines, _test_of(name), folder)


def _ten_unlabelled(name: str, _: int) -> list[Utterance]:
    return [Utterance(example.text) for example in _parts(f"{name}_10shot")["train"]]


def _half_of_the_intents(name: str, seed: int) -> list[Utterance]:
    names = _names(name)
    kept = Random(seed).sample(names, len(names) // 2)
    return [example for example in _parts(f"{name}_5shot")["train"] if example.intent in kept]


def _zipf(name: str, seed: int) -> dict[str, float]:
    """Each intent's share of skewed traffic. A fifth of them never come."""
    names = _names(name)
    ranked = Random(seed).sample(names, len(names) * 4 // 5)
    weights = 1 / np.arange(1, len(ranked) + 1)
    return dict(zip(ranked, weights / weights.sum(), strict=True))


def _skewed(name: str, seed: int) -> list[Utterance]:
    """Up to ten texts an intent on average, by Zipf's law, and as many from other data sets."""
    in_test, rng = {plain(example.text) for example in _test_of(name)}, Random(seed)
    pool = [u for u in _parts(name)["train"] if plain(u.text) not in in_test]
    rng.shuffle(pool)
    inside, total = [], 10 * len(_names(name))
    for intent, share in _zipf(name, seed).items():
        inside += [u for u in pool if u.intent == intent][: round(total * share)]
    others = _parts("clinc150")
    outside = [u for u in (*others["train"], *others["dev"]) if means_out_of_scope(u.intent)]
    unrelated = _parts("mit_restaurant" if name == "banking77" else "atis")["train"]
    outside += rng.sample(unrelated, len(inside) - len(outside))
    return [Utterance(example.text) for example in (*inside, *outside)]


def _weighed_as_skewed(name: str, model: Predictor, seed: int) -> dict[str, float]:
    """Accuracy with test weighed as the traffic is: this model's, and that from the names alone."""
    gold, shares = _test_of(name), _zipf(name, seed)
    counts = Counter(example.intent for example in gold)
    weights = [shares.get(example.intent, 0) / counts[example.intent] for example in gold]
    with TemporaryDirectory() as scratch:
        config = _listed(name, None, seed, Path(scratch))["config"]
        icsl_jax.train(config, Path(scratch, "run"))
        models = {"with traffic": model, "names alone": icsl_jax.load(Path(scratch, "run"))}
    found = {}
    for title, each in models.items():
        is_right = [g.intent == p.intent for g, p in zip(gold, each.predict(gold), strict=True)]
        found[title] = float(np.average(is_right, weights=weights))
    return found


def _punctuated(seed: int, *_: object) -> Data:
    """The SNIPS sample, with each example under five endings."""
    sample, endings = _sampled("snips", seed), ("", ".", "!", "?", "...")
    copies = [replace(u, text=u.text + end, words=None) for u in sample["train"] for end in endings]
    return sample | {"train": copies}


def _as_rasa(has_tables: bool, seed: int, folder: Path) -> Data:
    """The SNIPS sample. Its tables list the values in the whole of train, and none from test."""
    sample, tables = _sampled("snips", seed), dict[str, list[str]]()
    for slot in (slot for example in _parts("snips")["train"] for slot in example.slots or ()):
        tables.setdefault(slot.label, []).append(slot.value)
    conversion.write_rasa_yaml(
        sample["train"], folder / "nlu.yml", {}, tables if has_tables else {}
    )
    return sample | {"train": folder / "nlu.yml"}


def _recall_of_new_values(model: Predictor, seed: int) -> dict[str, float]:
    sample = _sampled("snips", seed)
    known, listed = slot_values(sample["train"]), slot_values(_parts("snips")["train"])
    found: dict[str, list[bool]] = {"listed": [], "unlisted": []}
    for gold, guess in zip(sample["test"], model.predict(sample["test"]), strict=True):
        spans = {(slot.start, slot.end, slot.kind) for slot in guess.slots or ()}
        for slot in (slot for slot in gold.slots or () if plain(slot.value) not in known):
            kind = "listed" if plain(slot.value) in listed else "unlisted"
            found[kind].append((slot.start, slot.end, slot.kind) in spans)
    return {kind: float(np.mean(each)) for kind, each in found.items()}


def _banking(part: str) -> list[Utterance]:
    return icsl_jax.read(benchmarks.locate("banking77_oos") / part)


def _ten_of_banking(seed: int, *_: object) -> Data:
    return {"train": splits.sample(_banking("train"), 10, 1.0, seed), "test": _banking("test")}


def _caught_at_five_percent(model: Predictor, _: int) -> dict[str, float]:
    parts = {"inside": "test", "near": "id-oos/test", "far": "ood-oos/test"}
    answers = {name: model.predict(_banking(part)) for name, part in parts.items()}
    found = {
        f"{name} at its own": float(np.mean([each.out_of_scope for each in answers[name]]))
        for name in parts
    }
    for key in ("in_scope_confidence", "confidence"):
        values = {name: np.array([getattr(a, key) for a in answers[name]]) for name in parts}
        least = np.quantile(values["inside"], 0.05, method="lower")
        found |= {
            f"{name} by {key}": float(np.mean(values[name] < least)) for name in ("near", "far")
        }
    return found


def _retyped(model: Predictor, _: int) -> dict[str, Any]:
    return retyping.scores(model, _parts("snips_cased")["test"])


def _mixsnips(*_: object) -> dict[str, Any]:
    """It has no train set, so its dev set serves as one."""
    folder = benchmarks.locate("mixsnips_clean")
    return {"train": icsl_jax.read(folder / "dev.txt"), "test": folder / "test.txt"}
