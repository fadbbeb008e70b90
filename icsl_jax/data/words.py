"""Splitting text into the words that each get a tag.

A model splits text as its training data was split, since it has only learnt to tag such words.
word_rules.py finds out how that was.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import regex

from icsl_jax.data.bio import Span
from icsl_jax.data.punctuation import OPENING, TERMINAL, trim_invisible
from icsl_jax.data.record import Slot, Utterance

Unit = Literal["spaces", "characters"]

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
# Korean has spaces, but its particles join the noun that a slot marks.
_BY_CHARACTER = UNSPACED + r"\p{Hangul}"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_BY_CHARACTER}]]"
_ALONE = rf"{UNSPACED}\p{{Emoji_Presentation}}{OPENING}\p{{Line_Break=Break_Both}}"
# `\X` finds flags too, but counts all those before each.
_FLAG = r"\p{Regional_Indicator}{1,2}"
_POSSESSIVE = r"(?<=\w)['’][sS]\b"
_JOINING_COMMA = rf"[{TERMINAL}--[.:]](?=\p{{L}})"

_PATTERNS = {
    "spaces": regex.compile(
        rf"{_FLAG}|(?=[{_ALONE}])\X|(?:{_POSSESSIVE}|\S)(?:(?!{_POSSESSIVE})(?<!{_JOINING_COMMA})[^\s{_ALONE}])*",
        regex.V1,
    ),
    "characters": regex.compile(
        rf"{_FLAG}|(?=[{_BY_CHARACTER}])\X|{_LETTER}+|\p{{N}}+|(?=\S)\X", regex.V1
    ),
}
SINGLES = {"letters": r"\p{L}\p{M}*", "digits": r"\p{N}"}
JOINS = {
    name: regex.compile(pattern, regex.V1)
    for name, pattern in {
        "1a": rf"(?<=\p{{N}})(?!\p{{Ll}}{{4}}){_LETTER}",
        "a1": rf"(?<={_LETTER})\p{{N}}",
        "a'a": rf"(?<={_LETTER})['’]{_LETTER}|(?<={_LETTER}['’]){_LETTER}",
        **{
            f"1{signs[0]}1": rf"(?<=\d)[{signs}]\d|(?<=\d[{signs}])\d"
            for signs in (".．٫", ",٬", ":：")
        },
    }.items()
}
"""The places where `characters` cuts what people take for one word, each named by an example."""
PUNCTUATION_RUN = regex.compile(r"(?V1)([\p{Sentence_Terminal}--.])[\p{Sentence_Terminal}--.]++")
ANY_PREFIX, ANY_SUFFIX = "*'", "'*"
WITH_APOSTROPHE = regex.compile(r"(?<!\w)(\w++)['’](?=(\p{L}++))")
_ELIDED_BEFORE = regex.compile(r"[aeiouyhàâäèéêëìîïòóôöùûœ]", regex.IGNORECASE)
# From `re`, whose white space is that of `str.split`.
BETWEEN_SPACES = re.compile(r"\S+")
_ONE_WORD = regex.compile(rf"(?V1)[\p{{L}}--[{_BY_CHARACTER}]]{{2}}|\d\d")


@dataclass(frozen=True)
class Splitting:
    unit: Unit
    """`spaces` has `5:30pm` and `st.` as one word each, for data that came as words. `characters`
    cuts letters, digits and signs apart, so that a slot can end inside `Oslo's` or `6am`."""
    clitics: tuple[str, ...] = ()
    """What train has apart from its word, such as `d'` and `'a`, or `ANY_PREFIX`."""
    signs: tuple[str, ...] = ()
    """Those that are words of their own in train, as `$` may be."""
    singles: tuple[str, ...] = ()
    """Of `SINGLES`, those that train has one to a word."""
    joins: tuple[str, ...] = ()
    """Of `JOINS`, those at which no value of train starts or ends."""
    keeps_spacing: bool = False
    """Train came as typed, so the encoder may see which words have no space before them."""
    shortens_punctuation: bool = False
    """A typed `!!!` or `?!` is one word and reads as its first sign, or it would drown `yes`."""

    def clitic_cuts(self, text: str, start: int, end: int) -> Iterator[int]:
        for match in WITH_APOSTROPHE.finditer(text, start, end):
            left, right, mark = match[1], match[2], match.end(1)
            may_be_elided = len(left) <= 2 or left.islower()
            if "n't" in self.clitics and f"{left[-1]}'{right}".lower() == "n't":
                yield mark - 1
            elif f"{left.lower()}'" in self.clitics:
                yield mark + 1
            elif f"'{right.lower()}" in (*self.clitics, "'s"):
                yield mark
            elif left in ("O", "o"):  # As in O'Hara and o'clock.
                continue
            elif ANY_PREFIX in self.clitics and may_be_elided and _ELIDED_BEFORE.match(right):
                yield mark + 1
            elif ANY_SUFFIX in self.clitics and right.islower():
                yield mark

    @cached_property
    def apart(self) -> regex.Pattern[str] | None:
        """The single characters that are cut out of a word. A number keeps its minus."""
        signs = [r"(?<=\w)-|-(?!\d)" if sign == "-" else regex.escape(sign) for sign in self.signs]
        each = [*(SINGLES[name] for name in self.singles), *signs]
        return regex.compile("|".join(each)) if each else None


def split_words(utterance: Utterance, splitting: Splitting) -> list[Span]:
    """The words to tag. This never looks at the labels."""
    text = utterance.text
    if utterance.words is None:
        chunks = [match.span() for match in BETWEEN_SPACES.finditer(text)]
    else:
        chunks = utterance.word_spans()
        if not text.isprintable():
            chunks = [_visible(text, chunk) or chunk for chunk in chunks]
        if splitting.unit == "spaces":
            return chunks
    words: list[Span] = []
    shortens = splitting.shortens_punctuation and utterance.words is None
    for start, end in chunks:
        chunk = text[start:end]
        if chunk.isascii() and chunk.isalpha() and not splitting.singles:  # Most need no pattern.
            words.append((start, end))
            continue
        for match in _PATTERNS[splitting.unit].finditer(text, start, end):
            at = match.start()
            if shortens and at > start and PUNCTUATION_RUN.fullmatch(text, at - 1, at + 1):
                words[-1] = words[-1][0], match.end()
            else:
                words += _parts(text, *match.span(), splitting)
    # A direction mark would read as an unknown word, and so could be taken for a value.
    if utterance.words is None and not text.isprintable():
        return [seen for word in words if (seen := _visible(text, word))] or words
    return words


def _visible(text: str, word: Span) -> Span | None:
    start, end = trim_invisible(text, *word)
    return (start, end) if start < end else None


def _parts(text: str, start: int, end: int, splitting: Splitting) -> Iterator[Span]:
    edges = {start, end}
    if splitting.clitics:
        edges.update(splitting.clitic_cuts(text, start, end))
    if splitting.apart:
        found = splitting.apart.finditer(text, start, end)
        edges.update(edge for match in found for edge in match.span())
    return pairwise(sorted(edges))


def joined_offsets(text: str, words: Sequence[Span], splitting: Splitting) -> set[int]:
    """The starts of the words that continue the one before, where no value starts or ends."""
    touching = {start for (_, end), (start, _) in pairwise(words) if start == end}
    if not splitting.joins or not touching:
        return set()
    joined = {at for at in touching if any(JOINS[name].match(text, at) for name in splitting.joins)}
    for cut in splitting.clitic_cuts(text, 0, len(text)):
        joined.discard(cut)
    return joined


def is_inside_word(text: str, offset: int) -> bool:
    """Whether it lies between two digits, or two letters of a script that has spaces."""
    return 0 < offset < len(text) and bool(_ONE_WORD.fullmatch(text[offset - 1 : offset + 1]))


def inside_words(utterance: Utterance, words: Sequence[Span]) -> list[Slot]:
    """The slots that tags on these words cannot express."""
    edges = {edge for word in words for edge in word}
    return [s for s in utterance.slots or () if s.start not in edges or s.end not in edges]
