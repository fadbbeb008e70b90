"""What in the data is allowed, but would mislead a user who did not know of it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from icsl_jax.data.record import Utterance, means_out_of_scope, plain, slots_in
from icsl_jax.data.splits import Splits
from icsl_jax.data.word_rules import choose_splitting
from icsl_jax.data.words import inside_words, split_words

RARE_BELOW = 5
TITLES = {
    "conflicts": "Lines that repeat a text with other labels",
    "overlap": "Lines that are also in an earlier split",
    "similar_labels": "Labels that differ only in case, spacing, quotes or order",
    "unlabelled": "Train lines with an unknown intent or unknown slots, which teach nothing of it",
    "rejected": "Predictions that were rejected and still have their guess, which training refuses",
    "blank": "Blank texts",
    "rare_labels": f"Labels with under {RARE_BELOW} examples in train",
    "unseen_labels": "Labels that train lacks",
    "broken_bio": "Spans that open with I-",
    "inside_words": "Spans that start or end inside a word, which is then learnt whole",
}


@dataclass(frozen=True)
class Finding:
    file: str
    line: int
    detail: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.detail}"


def counts(utterances: Sequence[Utterance]) -> dict[str, Any]:
    splitting = choose_splitting(utterances)
    lengths = [len(split_words(utterance, splitting)) for utterance in utterances]
    longest = utterances[int(np.argmax(lengths))]
    return {
        "n": len(utterances),
        "different_texts": len({plain(u.text) for u in utterances}),
        "files": list(dict.fromkeys(u.file for u in utterances)),
        "intents": dict(Counter(u.intent for u in utterances if u.intent).most_common()),
        "slots": dict(Counter(slot.kind for slot in slots_in(utterances)).most_common()),
        "words": {"median": float(np.median(lengths)), "most": max(lengths)},
        "longest": {"file": longest.file, "line": longest.line},
    }


def findings(splits: Splits) -> dict[str, list[Finding]]:
    """Each kind of finding in `TITLES`."""
    everything = [utterance for part in splits.parts.values() for utterance in part]
    splitting = choose_splitting(splits.train or everything)
    return _before_training(splits) | {
        "rejected": rejected(splits),
        "blank": [_at(u, "the text is blank") for u in everything if not u.text.strip()],
        "rare_labels": [
            _at(uses[0], f"the {what} {label} has {len(uses)}")
            for (what, label), uses in _uses(splits.train).items()
            if len(uses) < RARE_BELOW
        ],
        "unseen_labels": list(_unseen_labels(splits)),
        "broken_bio": [
            _at(u, f"{slot.value!r} opens with I-{slot.label}")
            for u in everything
            for slot in u.slots or ()
            if slot.opens_inside
        ],
        "inside_words": [
            _at(u, f"{slot.value!r} ({slot.label})")
            for u in everything
            if u.slots
            for slot in inside_words(u, split_words(u, splitting))
        ],
    }


def warnings(splits: Splits) -> list[str]:
    """The findings that a run should not start without showing."""
    return [
        f"{TITLES[kind]}: {len(found)}, such as {found[0]}. `icsl check` lists them."
        for kind, found in _before_training(splits).items()
        if found
    ]


def rejected(splits: Splits) -> list[Finding]:
    """A model's guess at a text that it took to be out of scope would teach noise."""
    return [
        _at(
            u,
            f"{u.text[:60]!r} is marked out of scope, yet has the intent {u.intent or '[]'}. If it "
            'is out of scope, write "intent": "out_of_scope". If its intent is right or mended, '
            'write "out_of_scope": false.',
        )
        for u in (*splits.train, *splits.dev)
        if u.out_of_scope and u.intent is not None and not means_out_of_scope(u.intent)
    ]


def _before_training(splits: Splits) -> dict[str, list[Finding]]:
    return {
        "conflicts": [found for part in splits.parts.values() for found in _conflicts(part)],
        "overlap": list(_overlap(splits)),
        "similar_labels": list(_similar_labels(splits)),
        "unlabelled": list(_unlabelled(splits.train)),
    }


def _at(utterance: Utterance, detail: str) -> Finding:
    return Finding(utterance.file, utterance.line, detail)


def _conflicts(utterances: Sequence[Utterance]) -> Iterator[Finding]:
    def spans(utterance: Utterance) -> list[tuple[str, str]]:
        return [(slot.kind, plain(slot.value)) for slot in utterance.slots or ()]

    first_seen: dict[str, Utterance] = {}
    for u in utterances:
        if (first := first_seen.setdefault(plain(u.text), u)) is u:
            continue
        if None not in (first.intent, u.intent) and set(first.intents) != set(u.intents):
            here, there = u.intent or "[]", first.intent or "[]"
            yield _at(u, f"{u.text[:60]!r} is {here} here and {there} at {first.place}")
        elif first.slots is not None and u.slots is not None and spans(first) != spans(u):
            yield _at(u, f"{u.text[:60]!r} has other slots at {first.place}")


def _overlap(splits: Splits) -> Iterator[Finding]:
    for name, later_name in (("train", "test"), ("dev", "test"), ("train", "dev")):
        earlier, later = splits.parts[name], splits.parts[later_name]
        wanted = {plain(u.text) for u in later}
        places = {text: u.place for u in reversed(earlier) if (text := plain(u.text)) in wanted}
        for u in later:
            if place := places.get(plain(u.text)):
                yield _at(u, f"this {later_name} line is in {name} at {place}")


def _uses(utterances: Sequence[Utterance]) -> dict[tuple[str, str], list[Utterance]]:
    uses = defaultdict(list)
    for utterance in utterances:
        for intent in utterance.intents:
            uses["intent", intent].append(utterance)
        for slot in utterance.slots or ():
            uses["slot", slot.kind].append(utterance)
    return uses


def _unseen_labels(splits: Splits) -> Iterator[Finding]:
    known = _uses(splits.train)
    for (what, label), uses in _uses([*splits.dev, *splits.test]).items():
        if known and (what, label) not in known:
            yield _at(uses[0], f"the {what} {label}")


def _similar_labels(splits: Splits) -> Iterator[Finding]:
    spellings: dict[tuple[str, str], str] = {}
    for (what, label), uses in _uses([*splits.train, *splits.dev, *splits.test]).items():
        bare = "+".join(sorted(re.sub(r"""[\s_"'“”\u2018\u2019-]""", "", plain(label)).split("+")))
        if (first := spellings.setdefault((what, bare), label)) != label:
            yield _at(uses[0], f"the {what} {label!r} is learnt apart from {first!r}")


def _unlabelled(train: Sequence[Utterance]) -> Iterator[Finding]:
    """Only where other examples have the label: data without any is a single task."""
    if any(u.intent for u in train):
        advice = 'its intent is unknown (write "intent": [] for none)'
        yield from (_at(u, advice) for u in train if u.intent is None)
    if any(u.slots for u in train):
        advice = 'its slots are unknown (write "slots": [] for none)'
        yield from (_at(u, advice) for u in train if u.slots is None)
