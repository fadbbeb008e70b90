"""The train, dev and test parts of a data set."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from icsl_jax.data import benchmarks, formats
from icsl_jax.errors import UserError, raise_problems
from icsl_jax.schema import Utterance, plain
from icsl_jax.settings import DataSettings

logger = logging.getLogger(__name__)
SPLIT_NAMES = {"train": ("train",), "dev": ("dev", "valid", "validation", "val"), "test": ("test",)}
HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Splits:
    train: list[Utterance]
    dev: list[Utterance]
    test: list[Utterance]

    def hashes(self) -> dict[str, str]:
        return {name: _content_hash(utterances) for name, utterances in vars(self).items()}

    def test_is_in_train(self) -> list[bool]:
        texts = {plain(utterance.text) for utterance in self.train}
        return [plain(utterance.text) in texts for utterance in self.test]

    def for_task(self, task: str) -> "Splits":
        """The same data, with the labels that a single task does not learn made unknown."""
        if task == "joint":
            return self
        hidden: dict[str, Any] = {"slots" if task == "intent" else "intent": None}
        return Splits(*([replace(u, **hidden) for u in part] for part in vars(self).values()))


def load_splits(settings: DataSettings) -> Splits:
    if not settings.path and not settings.name:
        raise UserError(
            "The config names no data. Set data.name to a benchmark, or data.path to your own data."
        )
    paths = _split_paths(Path(settings.path) if settings.path else benchmarks.locate(settings.name))
    parts = {name: formats.read(path, settings.encoding) for name, path in paths.items()}
    raise_problems(
        [
            f"{u.place}: the text is blank. Remove the record."
            for u in parts["train"]
            if not u.text.strip()
        ]
    )
    if "dev" not in parts:
        parts["train"], parts["dev"] = hold_out(parts["train"])
        logger.info(
            "The data has no dev set, so %d utterances of train are held out as one.",
            len(parts["dev"]),
        )
    return Splits(parts["train"], parts["dev"], parts.get("test", []))


def hold_out(utterances: Sequence[Utterance]) -> tuple[list[Utterance], list[Utterance]]:
    """Train and dev, stratified by intent. Copies of a text stay together, whatever the seed."""
    texts_by_intent: dict[frozenset[str], set[str]] = defaultdict(set)
    first_intents: dict[str, frozenset[str]] = {}
    for utterance in utterances:
        text = plain(utterance.text)
        texts_by_intent[first_intents.setdefault(text, frozenset(utterance.intents))].add(text)
    held: set[str] = set()
    for texts in texts_by_intent.values():
        shuffled = sorted(texts, key=lambda text: hashlib.sha256(text.encode()).digest())
        held.update(shuffled[: int(len(texts) * HELD_OUT_SHARE + 0.5)])
    return (
        [u for u in utterances if plain(u.text) not in held],
        [u for u in utterances if plain(u.text) in held],
    )


def doubts(splits: Splits) -> list[str]:
    """What in the data is allowed, but would mislead a user who did not know of it."""
    found = []
    first_seen: dict[str, Utterance] = {}
    conflicts = []
    for utterance in splits.train:
        first = first_seen.setdefault(plain(utterance.text), utterance)
        if first.intent and utterance.intent and set(first.intents) != set(utterance.intents):
            conflicts.append(f"{first.place} and line {utterance.line}")
    if conflicts:
        found.append(
            f"Train lines that repeat a text under another intent: {len(conflicts)}, such as "
            f"{conflicts[0]}."
        )
    if repeated := list(compress(splits.test, splits.test_is_in_train())):
        found.append(
            f"Test lines that are also in train: {len(repeated)}, such as {repeated[0].place}."
        )
    for key, hint in (("intent", ""), ("slots", ' Write "slots": [] where there are none.')):
        unknown = [u for u in splits.train if getattr(u, key) is None]
        if 0 < len(unknown) < len(splits.train):
            found.append(
                f'Train lines with no "{key}": {len(unknown)}, such as {unknown[0].place}. '
                f"They teach the model nothing about it.{hint}"
            )
    return found


def _split_paths(path: Path) -> dict[str, Path]:
    if not path.is_dir() or formats.is_readable(path):
        return {"train": path}
    paths = {}
    for split, names in SPLIT_NAMES.items():
        found = [
            entry
            for entry in sorted(path.iterdir())
            if entry.stem.lower() in names and (entry.is_dir() or formats.is_readable(entry))
        ]
        if len(found) > 1:
            raise UserError(
                f"{found[0]} and {found[1]} could both be the {split} set. Move one away."
            )
        if found:
            paths[split] = found[0]
    if "train" not in paths:
        raise UserError(f"{path} holds no train/ or train.jsonl. Each split is {formats.FORMATS}.")
    return paths


def _content_hash(utterances: Sequence[Utterance]) -> str:
    digest = hashlib.sha256()
    for u in utterances:
        slots = u.slots and [(s.start, s.end, s.label, s.opens_inside) for s in u.slots]
        digest.update(ascii((u.text, u.intent, slots, u.words)).encode())
    return digest.hexdigest()
