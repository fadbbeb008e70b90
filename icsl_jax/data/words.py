"""Splitting text into the words that each get a tag.

A model splits text as its training data was split, since it has only learnt to tag such words:

- `spaces`, for data that came as words. `5:30pm` and `st.` are one word each, and the sentence's
  punctuation is trimmed from the ends of a predicted value.
- `characters`, for data that came as spans. Letters, digits and signs are cut apart, so that a
  slot can end where there is no space, as in `Oslo's` or `6am`.
"""

import re
from collections.abc import Sequence
from typing import Literal

import regex

from icsl_jax.data.bio import Span
from icsl_jax.data.record import Slot, Utterance

Splitting = Literal["spaces", "characters"]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
# Korean has spaces, but its particles join the noun that a slot marks.
_BY_CHARACTER = _UNSPACED + r"\p{Hangul}"
_OPENING = '"“‘«„¿¡([{'
_CLOSING = ".,;:!?…—\"'”’»)]}。、，；：！？"
_ALONE = _UNSPACED + r"\p{Emoji_Presentation}" + regex.escape(_OPENING + "—")
_POSSESSIVE = r"(?<=\w)['’][sS]\b"
_JOINING_COMMA = r"[,;!?](?=\p{L})"

_PATTERNS = {
    "spaces": regex.compile(
        rf"(?=[{_ALONE}])\X|(?:{_POSSESSIVE}|\S)(?:(?!{_POSSESSIVE})(?<!{_JOINING_COMMA})[^\s{_ALONE}])*"
    ),
    "characters": regex.compile(
        rf"(?=[{_BY_CHARACTER}])\X|[[\p{{L}}\p{{M}}]--[{_BY_CHARACTER}]]+|\p{{N}}+|(?=\S)\X",
        regex.V1,
    ),
}
# From `re`, whose white space is that of `str.split`.
BETWEEN_SPACES = re.compile(r"\S+")
_UNSPACED_PAIR = regex.compile(rf"[{_UNSPACED}]{{2}}")
_ONE_WORD = regex.compile(rf"(?V1)[\p{{L}}--[{_BY_CHARACTER}]]{{2}}|\d\d")
_PUNCTUATION = regex.compile(r"[\p{P}\s]+")
_ENDS_IN_INITIALS = regex.compile(r"\b\p{L}\.\p{L}$")


def choose_splitting(train: Sequence[Utterance]) -> Splitting:
    """`spaces` if all of train came as words that spaces alone would give again."""
    if any(u.words is None or list(u.words) != u.text.split() for u in train):
        return "characters"
    vocabulary = {word for utterance in train for word in utterance.words or ()}
    unspaced = sum(bool(_UNSPACED_PAIR.search(word)) for word in vocabulary)
    return "characters" if unspaced > 0.01 * len(vocabulary) else "spaces"


def split_words(utterance: Utterance, splitting: Splitting) -> list[Span]:
    """The words to tag. This never looks at the labels."""
    text = utterance.text
    if utterance.words is None:
        chunks = [match.span() for match in BETWEEN_SPACES.finditer(text)]
    else:
        chunks = utterance.word_spans()
        if splitting == "spaces":
            return chunks
    words = []
    for start, end in chunks:
        chunk = text[start:end]
        if chunk.isascii() and chunk.isalpha():  # Most are, and need no pattern.
            words.append((start, end))
        else:
            words += [match.span() for match in _PATTERNS[splitting].finditer(text, start, end)]
    return words


def is_inside_word(text: str, offset: int) -> bool:
    """Whether it lies between two digits, or two letters of a script that has spaces."""
    return 0 < offset < len(text) and bool(_ONE_WORD.fullmatch(text[offset - 1 : offset + 1]))


def is_punctuation(value: str) -> bool:
    """Signs such as `$`, and emoji, are not punctuation."""
    return bool(_PUNCTUATION.fullmatch(value))


def inside_words(utterance: Utterance, words: Sequence[Span]) -> list[Slot]:
    """The slots that tags on these words cannot express."""
    edges = {edge for word in words for edge in word}
    return [s for s in utterance.slots or () if s.start not in edges or s.end not in edges]


def trim_punctuation(text: str, start: int, end: int) -> Span:
    """A span less the punctuation of its sentence. `D.C.` keeps its stop, and `(Live)` its pair."""
    value = text[start:end]
    core = value.lstrip(_OPENING + "' ")
    start += len(value) - len(core)
    core = core.rstrip(_CLOSING + " ")
    kept = start + len(core)
    following = text[kept:end][:1]
    if (following == "." and _ENDS_IN_INITIALS.search(core[-4:])) or (
        following == ")" and core.count("(") > core.count(")")
    ):
        kept += 1
    return start, kept
