"""Small assistants, each with requests in scope, near misses and far requests.

Their lines come from the corpus and the train sets of public data. CLINC150's dev adds far ones.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import icsl_jax
from experiments.no_settings.case import with_labels
from icsl_jax import Utterance
from icsl_jax.config.keys import PretrainingSettings
from icsl_jax.data.label_sets import LabelSet
from icsl_jax.data.loading import read_label_sets
from icsl_jax.data.record import means_out_of_scope, plain
from icsl_jax.data.splits import by_split

Lines = list[Utterance]
CORPUS = Path(__file__).parents[1] / "corpus"
SIZES = {
    "banking77": [(30, 0), (12, 1), (50, 3), (30, 10), (12, 40), (2, 10)],
    "clinc150": [(60, 0), (30, 1), (12, 3), (30, 10), (6, 70), (3, 0), (1, 10), (120, 0)],
    "hwu64": [(12, 0), (50, 0), (12, 3), (30, 10), (6, 130), (2, 3), (3, 30)],
    "snips": [(5, 0), (5, 1), (5, 10), (5, 130), (1, 30), (2, 1)],
    "atis": [(6, 3), (6, 40)],
    "mixatis_clean": [(12, 10)],
    "nlupp_large": [(30, 3), (30, 10)],
    "corpus": [(6, 0), (12, 0), (16, 0), (6, 1), (12, 1), (6, 2), (12, 2)],
}
"""The number of intents of each task, and of examples of each intent."""
ASKED = 200
"""Requests of each kind."""


@dataclass(frozen=True)
class Task:
    source: str
    intents: int
    shots: int

    def __str__(self) -> str:
        return f"{self.source}-{self.intents}x{self.shots}"

    @property
    def family(self) -> str:
        """MixATIS is made of ATIS's sentences, so the two are left out together."""
        return "atis" if "atis" in self.source else self.source

    def draw(self, folder: Path) -> tuple[dict[str, Any], dict[str, Lines]]:
        """The data to train on, with further keys under `config`, and the requests by kind."""
        rng = Random(str(self))
        lines, far = self._domain(rng) if self.source == "corpus" else (_train(self.source), [])
        by_intent = defaultdict[str, Lines](list)
        for line in rng.sample(lines, len(lines)):
            for name in line.intents:
                by_intent[name].append(line)
        enough = [name for name in sorted(by_intent) if len(by_intent[name]) >= self.shots]
        known = rng.sample(enough, self.intents)
        inside = [line for line in lines if set(line.intents) <= set(known)]
        is_inside = set(inside).__contains__
        chosen = (list(filter(is_inside, by_intent[name]))[: self.shots] for name in known)
        train = list({line.text: line for each in chosen for line in each}.values())
        seen = {_wording(line) for line in train}
        asked = {
            "inside": [line for line in inside if _wording(line) not in seen],
            "near": [line for line in lines if line.intents and not set(line.intents) & {*known}],
            "far": [*_out_of_scope(), *far],
        }
        asked = {kind: rng.sample(each, min(len(each), ASKED)) for kind, each in asked.items()}
        if self.shots:
            return {"train": train}, asked
        return dict(with_labels({"intents": known}, [], asked["inside"], folder)), asked

    def _domain(self, rng: Random) -> tuple[Lines, Lines]:
        """The lines of one of the corpus's assistants, and some of others."""
        own = rng.choice([each for each in _corpus() if len(each.intents) > self.intents + 1])
        others = rng.sample([each for each in _corpus() if each is not own], ASKED)
        far = [_filled(each, [rng.choice(each.lines)], rng)[0] for each in others]
        return _filled(own, own.lines, rng), far


def tasks() -> Iterator[Task]:
    return (Task(source, *size) for source, sizes in SIZES.items() for size in sizes)


def _wording(line: Utterance) -> str:
    return plain(line.text).strip(" .?!")


def _filled(domain: LabelSet, templates: Sequence[Utterance], rng: Random) -> Lines:
    return [domain.filled(each, rng, PretrainingSettings()) for each in templates]


@cache
def _corpus() -> list[LabelSet]:
    return read_label_sets(str(CORPUS))


@cache
def _train(name: str) -> Lines:
    return [u for u in by_split(icsl_jax.read(name))["train"] if not means_out_of_scope(u.intent)]


@cache
def _out_of_scope() -> Lines:
    lines = icsl_jax.read("clinc150")
    return [u for u in lines if means_out_of_scope(u.intent) and u.split != "test"]
