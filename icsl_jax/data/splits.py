"""The train, dev and test parts of a data set, as its files give them or as drawn from train.

A held-out dev set, a fold and a sample are each stratified by intent.
"""

import hashlib
import heapq
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

from icsl_jax.config.keys import DataSettings
from icsl_jax.data.descriptions import Descriptions
from icsl_jax.data.label_sets import LabelSet
from icsl_jax.data.labels import spelt_out
from icsl_jax.data.lookups import Lookups
from icsl_jax.data.near_copies import near_copy_groups
from icsl_jax.data.record import Utterance, folded, plain
from icsl_jax.data.synonyms import Synonyms
from icsl_jax.errors import UserError, list_names

logger = logging.getLogger(__name__)
SPLITS = ("train", "dev", "test")
MOST_FILES_NAMED = 20


@dataclass(frozen=True)
class Splits:
    train: list[Utterance]
    dev: list[Utterance]
    test: list[Utterance]
    synonyms: Synonyms = field(default_factory=Synonyms)
    """Those that the files list apart from their utterances."""
    tests: Mapping[str, list[Utterance]] = field(default_factory=dict)
    """Further test sets, by name. They are no part of what tells one run from another."""
    lookups: Lookups = field(default_factory=dict)
    """Further values to swap in, by slot type."""
    groups: Mapping[str, int] = field(default_factory=dict)
    """A draw keeps together the `plain` texts that share a number here, or else near copies."""
    learnt_before: frozenset[str] = frozenset()
    """The `plain` texts that an earlier stage may have trained on, or a model has labelled.

    They stay in train.
    """
    sample_seed: int | None = None
    """A teacher's, which draws the sample in place of the run's seed."""
    descriptions: Descriptions = field(default_factory=Descriptions)
    """With them, train may be empty."""
    unlabelled: list[Utterance] = field(default_factory=list)
    """The lines that came with train and have no label, if there are `descriptions`."""
    rasa_intents: frozenset[str] = frozenset()
    """Those in which `a+b` may mean a set."""
    label_sets: Sequence[LabelSet] = ()
    """Further data sets, each with labels of its own, to pretrain on."""

    @property
    def parts(self) -> dict[str, list[Utterance]]:
        return {name: getattr(self, name) for name in SPLITS}

    def hashes(self) -> dict[str, str]:
        hashes = {name: content_hash(utterances) for name, utterances in self.parts.items()}
        marked = (slot for u in (*self.train, *self.dev) for slot in u.slots or ())
        untyped = {folded(s.value): s.canonical for s in marked if s.canonical}
        untyped |= self.synonyms.without_types()
        hashes["synonyms"] = _sha256(sorted(untyped.items()))
        # A second hash, where a value means different things in different slots.
        typed = self.all_synonyms().by_slot
        if any(untyped[value] != name for table in typed.values() for value, name in table.items()):
            hashes["synonyms by slot"] = _sha256(
                sorted((k, sorted(v.items())) for k, v in typed.items())
            )
        if self.lookups:
            hashes["lookups"] = _sha256(sorted(self.lookups.items()))
        if self.descriptions:
            hashes["labels"] = _sha256(self.descriptions.content())
            hashes["traffic"] = content_hash(self.unlabelled)
        if self.label_sets:
            hashes["label sets"] = _sha256([each.content() for each in self.label_sets])
        return hashes

    def lacking_intents(self) -> list[str]:
        """Those that are listed, and have no example in train."""
        return self.descriptions.intents_lacking_in(self.train)

    def lacking_slots(self) -> list[str]:
        return self.descriptions.slots_lacking_in(self.train)

    def texts(self) -> list[Utterance]:
        """What shows the data's language and spelling: train, or else whatever there is."""
        listed = self.descriptions.intents or self.descriptions.slots
        described = (Utterance(each.text or spelt_out(name)) for name, each in listed.items())
        return self.train or self.unlabelled or list(described)

    def all_synonyms(self) -> Synonyms:
        """With those that train and dev mark on their slots."""
        return self.synonyms | Synonyms.marked_in((*self.train, *self.dev))

    def lines_in_train(self, name: str = "test") -> list[int]:
        """Those of dev or a test set whose text train has too, counted from 1."""
        texts, lines = {plain(u.text) for u in self.train}, {**self.parts, **self.tests}[name]
        return [number for number, u in enumerate(lines, 1) if plain(u.text) in texts]

    def for_task(self, task: str) -> "Splits":
        """The same data, with the labels that a single task does not learn made unknown."""
        if task == "joint":
            return self
        unused: dict[str, Any] = {"slots" if task == "intent" else "intents": {}}
        changed = self.mapped(lambda utterance: utterance.for_task(task))
        return replace(changed, descriptions=replace(self.descriptions, **unused))

    def mapped(self, change: Callable[[Utterance], Utterance]) -> "Splits":
        """With every utterance of train, dev and test changed."""
        train, dev, test = (list(map(change, part)) for part in self.parts.values())
        return replace(self, train=train, dev=dev, test=test)


def content_hash(utterances: Sequence[Utterance]) -> str:
    digest = hashlib.sha256()
    for u in utterances:
        slots = u.slots and [(s.start, s.end, s.kind, s.opens_inside) for s in u.slots]
        digest.update(ascii((u.text, u.intent, slots, u.words)).encode())
    return digest.hexdigest()


def fields_hash(utterances: Sequence[Utterance]) -> str:
    return _sha256([sorted(utterance.extra.items()) for utterance in utterances])


def _sha256(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()


def by_split(utterances: Sequence[Utterance]) -> dict[str, list[Utterance]]:
    parts = defaultdict(list)
    for utterance in utterances:
        parts[utterance.split or "train"].append(utterance)
    return dict(parts)


def one_split(utterances: list[Utterance], name: str, source: str) -> list[Utterance]:
    """The part called `name`, or all of data that has only one."""
    parts = by_split(utterances)
    if len(parts) > 1 and name not in parts:
        raise UserError(f"{source} has no {name} split, only {' and '.join(parts)}.")
    if len(parts) == 1:
        return utterances
    show_files({name: parts[name]}, Path(source))
    return parts[name]


def show_files(parts: Mapping[str, Sequence[Utterance]], root: Path) -> None:
    """Say which files went to which split, unless `root` is the only one."""
    if any(Path(file) != root for file in {u.file for part in parts.values() for u in part}):
        for name in filter(parts.get, SPLITS):
            logger.info("%s: %d from %s", name, len(parts[name]), name_files(parts[name], root))


def name_files(utterances: Sequence[Utterance], root: Path) -> str:
    paths = [Path(file) for file in dict.fromkeys(u.file for u in utterances)]
    names = [str(p.relative_to(root) if root in p.parents else p) for p in paths]
    listed = list_names(names, MOST_FILES_NAMED)
    return f"{listed} files" if len(names) > MOST_FILES_NAMED else listed


def hold_out(splits: Splits, shots: int = 0, share: float = DataSettings.dev_share) -> Splits:
    """With a dev set from train. Copies stay together, and each intent keeps `shots` texts."""
    held = set[str]()
    for groups in _shuffled_by_intent(splits, salt=b""):
        size, taken = sum(map(len, groups)), 0
        for texts in groups:
            fits = taken + len(texts) / 2 <= size * share
            if fits and size - taken - len(texts) >= max(1, min(shots, size)):
                taken += len(texts)
                # No other takes a learnt line's place, or dev would take most of the new lines.
                held.update(texts if texts.isdisjoint(splits.learnt_before) else ())
    train, dev = _partition(splits.train, held)
    return replace(splits, train=train, dev=dev)


def fold(splits: Splits, number: int, folds: int) -> Splits:
    """With fold `number` of `folds`, counted from 1, as test. They are dealt as dev is held out."""
    dealt = (texts for groups in _shuffled_by_intent(splits, salt=b"fold") for texts in groups)
    groups = [texts for texts in dealt if texts.isdisjoint(splits.learnt_before)]
    if len(groups) < 2 and splits.learnt_before:
        raise UserError(
            "These lines are a model's predictions, or the model to start from may have trained on "
            "them, so no fold would be a test. Add lines that people have labelled, leave out "
            "--start-from, or give --test."
        )
    if not 1 <= number <= folds or not 2 <= folds <= len(groups):
        new = " that no model has labelled or trained on" if splits.learnt_before else ""
        raise UserError(
            f"There is no fold {number} of {folds} in {len(groups)} different texts{new}, near "
            f"copies aside. Give from 2 to {len(groups)} folds, and count them from 1."
        )
    sizes, held = [(0, each) for each in range(1, folds + 1)], set[str]()
    for texts in groups:  # Each goes to the smallest fold so far.
        size, smallest = sizes[0]
        heapq.heapreplace(sizes, (size + len(texts), smallest))
        held.update(texts if smallest == number else ())
    train, test = _partition(splits.train, held)
    return replace(splits, train=train, test=test)


def sample(
    utterances: Sequence[Utterance], shots: int, fraction: float, seed: int
) -> list[Utterance]:
    """`shots` examples of each intent, or else this share of them all, in the data's order.

    Under one seed, a larger sample holds every smaller one.
    """
    strata = [frozenset(utterance.intents) for utterance in utterances]
    sizes, seen, ranks = Counter(strata), Counter[frozenset[str]](), {}
    for index in sorted(range(len(strata)), key=lambda index: _digest(f"{seed} {index}".encode())):
        ranks[index] = seen[strata[index]]
        seen[strata[index]] += 1
    if shots:
        chosen = [index for index, rank in ranks.items() if rank < shots]
    else:
        # Every intent's first example comes before any intent's second.
        order = sorted(ranks, key=lambda index: ranks[index] / sizes[strata[index]])
        chosen = order[: max(1, round(fraction * len(order)))]
    return [utterances[index] for index in sorted(chosen)]


def _shuffled_by_intent(splits: Splits, salt: bytes) -> list[list[set[str]]]:
    """Each intent's texts, in groups of copies. A group under two intents goes with its first."""
    train, texts = splits.train, [plain(utterance.text) for utterance in splits.train]
    given = splits.groups
    keys = [given.get(text, text) for text in texts] if given else near_copy_groups(train).tolist()
    strata: dict[frozenset[str], list[tuple[bytes, set[str]]]] = defaultdict(list)
    groups: dict[object, set[str]] = {}
    for utterance, text, key in zip(train, texts, keys, strict=True):
        if key not in groups:
            groups[key] = set()
            rank = _digest(salt + folded(utterance.text).encode())
            strata[frozenset(utterance.intents)].append((rank, groups[key]))
        groups[key].add(text)
    return [[group for _, group in sorted(each, key=itemgetter(0))] for each in strata.values()]


def _digest(content: bytes) -> bytes:
    """An order that no version of Python or NumPy can change."""
    return hashlib.sha256(content).digest()


def _partition(
    utterances: Sequence[Utterance], held: set[str]
) -> tuple[list[Utterance], list[Utterance]]:
    return (
        [u for u in utterances if plain(u.text) not in held],
        [u for u in utterances if plain(u.text) in held],
    )
