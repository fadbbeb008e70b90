"""An episode is one update of pretraining: lines of a few label sets, with their labels as text."""

import math
import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import accumulate, chain, zip_longest
from random import Random
from statistics import fmean
from typing import NamedTuple, TypeVar

from icsl_jax.config.keys import PretrainingSettings
from icsl_jax.data.label_sets import LabelSet
from icsl_jax.data.labels import NO_LABEL, spelt_out
from icsl_jax.data.record import Slot, Utterance, slots_in
from icsl_jax.data.slot_texts import VALUES_TO_A_TEXT, name_text, value_texts

_PLAIN_WORD = re.compile(r"(?<![\w'\u2019])[^\W\d_]{2,}(?![\w'\u2019])")
_ABOUT_A_TOKEN = re.compile(r"[^\W\d]{1,7}|\d\d?|\S")
_PLAIN = ""
"""The slot that is made of plain words."""
Item = TypeVar("Item")


class Kind(IntEnum):
    LINE, INTENT, SLOT, VALUES = 1, 2, 3, 4


class Text(NamedTuple):
    """Sets and labels are numbered within their episode. A line's `label` is its intent."""

    kind: Kind
    label_set: int
    label: int
    text: str
    slots: Sequence[Slot] | None = None
    """Each has its number as its label."""
    words: tuple[str, ...] | None = None


def labels_per_episode(keys: PretrainingSettings) -> int:
    return keys.sets_per_step * (keys.most_labels + 1)


def draw_episodes(
    sets: Sequence[LabelSet], count: int, lines: int, rng: Random, keys: PretrainingSettings
) -> Iterator[list[Text]]:
    """They have that many `lines` on average, and about one size, so that little is padding."""
    drawn, spare = [], math.ceil(2 * lines / keys.sets_per_step)
    for _ in range(count):
        labels, by_set = list[Text](), list[list[Text]]()
        for number, each in enumerate(_some(sets, keys.sets_per_step, rng)):
            own = _OfOneSet(each, number, spare, rng, keys)
            labels += own.labels(rng.choice(sets))
            by_set.append(list(map(own.numbered, own.lines)))
        drawn.append(([*labels, *filter(None, chain(*zip_longest(*by_set)))], len(labels)))
    sizes = [[*accumulate(2 + len(_ABOUT_A_TOKEN.findall(t.text)) for t in e)] for e, _ in drawn]
    usual = fmean(s[: labels + lines][-1] for s, (_, labels) in zip(sizes, drawn, strict=True))
    for totals, (texts, first) in zip(sizes, drawn, strict=True):
        yield texts[: max(first + 1, sum(total <= usual for total in totals))]


class _OfOneSet:
    def __init__(
        self, label_set: LabelSet, number: int, lines: int, rng: Random, keys: PretrainingSettings
    ) -> None:
        self._set, self._number, self._rng, self._keys = label_set, number, rng, keys
        self._first = first = number * (keys.most_labels + 1)
        intents = _some(list(label_set.intents), keys.most_labels, rng)
        self._intents = {name: index for index, name in enumerate(intents, first)}
        chosen = [
            u for name in (None, *intents) for u in _some(label_set.by_intent[name], lines, rng)
        ]
        self.lines = [label_set.filled(line, rng, keys) for line in _some(chosen, lines, rng)]
        kinds = dict.fromkeys([*(slot.kind for slot in slots_in(self.lines)), *label_set.slots])
        kept = [kind for kind in kinds if self._is_kept()][: keys.most_labels]
        self._slots = {kind: index for index, kind in enumerate(kept, first)}
        self._plain: list[str] = []

    def labels(self, another: LabelSet) -> Iterator[Text]:
        rng, keys, taken = self._rng, self._keys, set[str]()
        is_described, has_values = rng.random() < keys.described, rng.random() < keys.with_values
        for name, index in self._intents.items():
            names, description, _ = self._set.intents[name]
            text = description if is_described else ""
            yield Text(
                Kind.INTENT, self._number, index, text or spelt_out(rng.choice(names)) or name
            )
        for kind, index in self._slots.items():
            names, description, _ = self._set.slots[kind]
            taken.add(name := rng.choice([each for each in names if each not in taken] or names))
            count = rng.randint(1, VALUES_TO_A_TEXT) if has_values and self._is_kept() else 0
            text = name_text(name, description if is_described and self._is_kept() else "")
            yield from self._slot(index, text, [self._set.value(kind, rng) for _ in range(count)])

        # Some plain words become a slot under any name, which teaches it to match values.
        words = {m[0].lower() for line in self.lines[:8] for m in _plain_words(line)}
        if has_values and words and another.slots and rng.random() < keys.plain_words:
            self._plain = _some(sorted(words), rng.randint(1, VALUES_TO_A_TEXT), rng)
            self._slots[_PLAIN] = self._first + keys.most_labels
            name = rng.choice(rng.choice(list(another.slots.values())).names)
            yield from self._slot(self._slots[_PLAIN], name_text(name), self._plain)

    def numbered(self, line: Utterance) -> Text:
        listed = (
            (m for m in _plain_words(line) if m[0].lower() in self._plain) if self._plain else ()
        )
        slots = [
            Slot(each.start, each.end, str(self._slots[each.kind]), each.value)
            for each in chain(line.slots or (), (Slot(*m.span(), _PLAIN, m[0]) for m in listed))
            if each.kind in self._slots
        ]
        intents = [self._intents[name] for name in line.intents if name in self._intents]
        # Users' data comes with words, or is split by us.
        words = line.words or (tuple(line.text.split()) if self._rng.random() < 0.5 else None)
        intent, known = (
            self._rng.choice(intents or [NO_LABEL]),
            None if line.slots is None else slots,
        )
        return Text(Kind.LINE, self._number, intent, line.text, known, words)

    def _slot(self, index: int, name: str, values: Sequence[str]) -> Iterator[Text]:
        yield Text(Kind.SLOT, self._number, index, name)
        yield from (Text(Kind.VALUES, self._number, index, text) for text in value_texts(values))

    def _is_kept(self) -> bool:
        return self._rng.random() >= self._keys.omitted


def _plain_words(line: Utterance) -> Iterator[re.Match[str]]:
    for match in _PLAIN_WORD.finditer(line.text):
        if not any(s.start < match.end() and match.start() < s.end for s in line.slots or ()):
            yield match


def _some(items: Sequence[Item], most: int, rng: Random) -> list[Item]:
    return rng.sample(items, min(most, len(items)))
