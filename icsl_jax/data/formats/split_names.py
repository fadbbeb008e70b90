"""The split that a file's path names. The word must be meant as one: `blood_test.yml` is train."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

import regex

from icsl_jax.data.formats.fields import SPLIT_NAMES
from icsl_jax.data.record import means_out_of_scope

_NAMES = SPLIT_NAMES | {"testa": "dev", "testb": "test"}  # As in CoNLL-2003.
_LIKELY = {
    **dict.fromkeys(("eval", "evaluation"), "dev"),
    **dict.fromkeys(("holdout", "heldout", "tests"), "test"),
}
_SPLIT = "|".join(_NAMES)
_COMPOUND = re.compile(
    rf"({_SPLIT})(sets?|data|dataset|split|{_SPLIT})|(.+?)(train|dev|test)(sets?)"
)
_FILLERS = {
    *("set", "sets", "data", "dataset", "split", "nlu", "file", "fold", "corpus", "part"),
    *("examples", "samples", "utterances", "full", "all", "final", "clean", "new", "gold"),
}
"""Words that say nothing of a topic. Nor do those of two letters, such as a language's code."""


class _Mention(NamedTuple):
    """A part of a path that has a split's name in it."""

    splits: list[str]
    is_plain: bool
    """The name is about a split and nothing else."""
    rest: tuple[str, ...]
    """Its other words."""

    @property
    def split(self) -> str:
        """`train_dev` is both, and so must not be scored on."""
        return "train" if "train" in self.splits else self.splits[-1]


def guess_splits(intents: Mapping[PurePath, set[str]]) -> dict[PurePath, tuple[str | None, str]]:
    """Each file's split, and any reason to check it, from its path and its intents."""
    mentions = {
        path: _mentions(path, min(held) if len(held) == 1 else "") for path, held in intents.items()
    }
    siblings = defaultdict(set)
    for mention in (mention for found in mentions.values() for mention in found):
        if len(set(mention.splits)) == 1:
            siblings[mention.rest].add(mention.split)
    files_with = Counter(intent for held in intents.values() for intent in held)

    guesses: dict[PurePath, tuple[str | None, str]] = {}
    for path, found in mentions.items():
        if not found:
            guesses[path] = None, ""
            continue
        # `atis_test` is a split beside `atis_train`.
        sure = [
            each for each in found if each.is_plain or (each.rest and len(siblings[each.rest]) > 1)
        ]
        in_scope = [intent for intent in intents[path] if not means_out_of_scope(intent)]
        are_its_own = 2 * sum(files_with[intent] == 1 for intent in in_scope) > len(in_scope)
        split = (sure or found)[-1].split
        if len({name for each in sure or found for name in each.splits}) > 1:
            guesses[path] = split, f"is read as {split}, though its path names two splits"
        elif sure or split == "train" or len(intents) == 1:
            guesses[path] = split, ""
        elif are_its_own:
            doubt = f"is read as train, not {split}, since no other file has its intents"
            guesses[path] = None, doubt
        else:
            guesses[path] = split, f"is read as {split}, which its name may not mean"
    return guesses


def plain_splits(path: PurePath) -> list[str]:
    """Those that a part of the path names, with nothing else."""
    return [mention.split for mention in _mentions(path, "") if mention.is_plain]


def split_in_name(name: str) -> str | None:
    """The split that a name such as `fold1_test.json` or `oos_val` could speak of."""
    mentions = _mentions(PurePath(name), "")
    return mentions[-1].split if mentions else None


def _mentions(path: PurePath, intent: str) -> list[_Mention]:
    """Of each part of the path that names a split, outside the last place that names `intent`."""
    mentions, topic = [], " ".join(_words(intent))
    for part in reversed(path.parts):
        phrases = [f" {' '.join(_words(phrase))} " for phrase in part.split(".")]
        if topic and any(f" {topic} " in phrase for phrase in phrases):
            phrases, topic = [phrase.replace(f" {topic} ", " ", 1) for phrase in phrases], ""
        words = " ".join(phrases).split()
        if splits := [split for word in words if (split := _NAMES.get(word) or _LIKELY.get(word))]:
            is_plain = len(set(splits)) == 1 and any(map(_is_plain, phrases))
            mentions.append(_Mention(splits, is_plain, tuple(w for w in words if w not in _NAMES)))
    return mentions[::-1]


def _is_plain(phrase: str) -> bool:
    words = phrase.split()
    topics = [word for word in words if word not in _NAMES and word not in _FILLERS and word[2:]]
    is_set = re.search(rf"\b({_SPLIT}) sets?\b", phrase)
    return bool(is_set) or (not topics and any(word in _NAMES for word in words))


def _words(name: str) -> list[str]:
    """In lower case. `mergedTestset` has three."""
    words: list[str] = []
    for word in map(str.lower, regex.findall(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?\p{Ll}+|\p{Lo}+", name)):
        compound = None if word in _NAMES else _COMPOUND.fullmatch(word)
        words += filter(None, compound.groups()) if compound else [word]
    return words
