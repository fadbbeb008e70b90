"""The rules for an utterance's intent, split, slots and tags, whichever format they came in.

A broken rule raises `ValueError`, which the reader reports with its line.
"""

import re
import sys
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from icsl_jax.data.bio import OUTSIDE, slots_from_tags
from icsl_jax.data.formats.document import Document, SlotError
from icsl_jax.data.punctuation import trim_invisible
from icsl_jax.data.record import INTENT_SEPARATOR, Slot, Utterance, composed, split_intents

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validate"), "dev"),
    "validation": "dev",
    **dict.fromkeys(("test", "testing"), "test"),
}
_NO_INTENT = "<NULL>"
"""What stands for the intent in MIT's corpora, which have none."""
_OUTSIDE = (OUTSIDE, "o", "0", "NoLabel")
"""The last is in Facebook's multilingual task-oriented data."""
_PREFIXED = re.compile(r"([BIESLU])[-_:](\S.*)")
_SUFFIXED = re.compile(r"(\S+)[-_]([BI])")


@lru_cache(maxsize=4096)
def clean_intent(intent: str | None) -> str | None:
    if intent is None or intent.strip() == _NO_INTENT:
        return None
    names = dict.fromkeys(split_intents(composed(intent.strip())))
    return sys.intern(INTENT_SEPARATOR.join(names)) or None


def clean_split(name: str | None) -> str | None:
    typed = (name or "").strip().lower()
    if typed and typed not in SPLIT_NAMES:
        raise ValueError(f"the split is {name!r}. Write train, dev or test")
    return SPLIT_NAMES.get(typed)


def make_slot(text: str, start: int, end: int, label: str, **more: Any) -> Slot:
    """The slot at these offsets, less anything invisible at its ends."""
    if not 0 <= start < end <= len(text):
        raise SlotError(
            f"the slot {label} runs from {start} to {end} in a text of {len(text)} characters. "
            "Offsets count code points from 0, and the end is exclusive"
        )
    value = text[slice(*trim_invisible(text, start, end))]
    if not value or not label.strip():
        raise SlotError(f"the slot from {start} to {end} has a blank value or label")
    start = text.index(value, start)
    if more:
        more |= {key: composed(more[key]) for key in ("role", "group") if more.get(key)}
    return Slot(start, start + len(value), sys.intern(composed(label.strip())), value, **more)


def in_order(slots: Iterable[Slot]) -> tuple[Slot, ...]:
    ordered = tuple(sorted(slots, key=lambda slot: slot.start))
    for first, second in pairwise(ordered):
        if second.start < first.end:
            raise ValueError(
                f"the slots {first.label} ({first.value!r}) and {second.label} ({second.value!r}) "
                "overlap. Keep one, or move a boundary"
            )
    return ordered


def from_words(
    words: Sequence[str],
    tags: Sequence[str] | None,
    intent: str | None,
    file: str,
    line: int,
    into: Document,
    text: str | None = None,
) -> Utterance:
    """The utterance of words with a tag each. `text`, if the file has one, keeps its spacing."""
    if tags is not None:
        if len(words) != len(tags):
            raise ValueError(
                f"there are {len(words)} words, but {len(tags)} tags. Give each word one tag"
            )
        words, tags = _without_empty_words(zip(words, map(_normal_tag, tags), strict=True))
        into.tags.update(tags)
    split = tuple(sys.intern(word) for word in words if word)
    if not split:
        raise ValueError("there are no words. Give it some, or remove it")
    if text is not None and not words_cover(text, split):
        into.warn("the text is not its words, which are used")
        text = None
    text = " ".join(split) if text is None else text
    spans = Utterance(text, words=split).word_spans()
    slots = None if tags is None else slots_from_tags(text, spans, tags)
    if slots and not text.isprintable():
        slots = tuple(
            make_slot(text, s.start, s.end, s.label, opens_inside=s.opens_inside) for s in slots
        )
    return Utterance(text, clean_intent(intent), slots, split, file=file, line=line)


def split_words(text: str, tag_count: int) -> list[str]:
    """A no-break space, as in "10 000", is part of its word if the number of tags says so."""
    words = text.split()
    if words and len(words) != tag_count:
        unbroken = re.findall(r"[^ \t]+", text)
        words = unbroken if len(unbroken) == tag_count else words
    return words


def split_tags(cell: str) -> list[str]:
    listed = cell.split(",")
    return listed if " " not in cell and all(map(is_tag, listed)) else cell.split()


def means_outside(tag: str) -> bool:
    """Whether this bare tag is O, in data that has no O."""
    return tag.lower() in ("other", "others", "none", "out", "outside")


def checked_words(text: str, words: Sequence[Any]) -> tuple[str, ...]:
    if not (all(isinstance(word, str) and word for word in words) and words_cover(text, words)):
        raise ValueError(
            '"words" must be the words of "text", all of them and in order. Mend it, or leave it '
            "out"
        )
    return tuple(map(sys.intern, words))


def words_cover(text: str, words: Sequence[str]) -> bool:
    """Whether these are the text's words, all of them and in order."""
    try:
        Utterance(text, words=tuple(words)).word_spans()
    except ValueError:
        return False
    return "".join("".join(words).split()) == "".join(text.split())


@lru_cache(maxsize=4096)
def is_tag(cell: str) -> bool:
    """Whether this is spelt as only a tag would be. A bare type such as `city` could be a word."""
    return cell in (OUTSIDE, "NoLabel") or bool(
        _PREFIXED.fullmatch(cell) or _SUFFIXED.fullmatch(cell) or re.fullmatch(r"[bi]-\S+", cell)
    )


@lru_cache(maxsize=4096)
def _normal_tag(tag: str) -> str:
    """The tag as `O`, as `B-city` or as a bare `city`."""
    if (tag := composed(tag)) in _OUTSIDE:
        return OUTSIDE
    if re.fullmatch(r"[BI][-_:]?", tag):
        raise SlotError(f"the tag {tag} has no type. Write it as {tag[0]}-TYPE, as in B-city")
    if re.fullmatch(r"-?\d+(\.0)?", tag):
        raise SlotError(
            f"the tag {tag} is an id, and needs its name. Replace the ids with tags such as O and "
            "B-city"
        )
    if not any(map(str.isalpha, tag)):
        raise SlotError(f"{tag!r} is not a tag. Write O, or a tag such as B-city")
    if match := _PREFIXED.fullmatch(tag):
        return f"{match[1]}-{match[2]}"
    is_suffixed = (match := _SUFFIXED.fullmatch(tag)) and not re.match("[bi]-", tag)
    return f"{match[2]}-{match[1]}" if match and is_suffixed else tag


def _without_empty_words(pairs: Iterable[tuple[str, str]]) -> tuple[list[str], list[str]]:
    """An empty word is what a double space became. If it opened a slot, the next word does."""
    words, tags, opened = [], [], None
    for word, tag in pairs:
        if opened and tag == f"I{opened[1:]}":
            tag = opened
        opened = tag if not word and tag.startswith("B-") else None
        if word:
            words.append(word)
            tags.append(tag)
    return words, tags
