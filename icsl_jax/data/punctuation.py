"""The punctuation of a sentence, in any script, by Unicode's classes."""

import regex

from icsl_jax.data.bio import Span

OPENING = r'[\p{Ps}\p{Pi}\p{Line_Break=Open_Punctuation}"]'
TERMINAL = r"\p{Terminal_Punctuation}"
# Lines break around `#`, `%`, `@`, `/` and `-` by rules of their own, and values hold them.
_OF_SENTENCES = regex.compile(
    rf"(?V1)[[\p{{P}}--\p{{lb=AL}}--\p{{lb=PR}}--\p{{lb=PO}}--\p{{lb=SY}}--\p{{lb=HY}}]{TERMINAL}\s]"
)
_OPENS_A_VALUE = regex.compile(r"\p{Pd}[\p{Sc}.]?\d|\.[\d\p{L}]")
_ONLY_PUNCTUATION = regex.compile(r"[\p{P}\s]+")
_ENDS_IN_INITIALS = regex.compile(r"\b\p{L}\.\p{L}$")
_OPENING_BRACKET, _CLOSING_BRACKET = regex.compile(r"\p{Ps}"), regex.compile(r"\p{Pe}")
# Joiners and a flag's tags are left, since they change how their neighbours look.
_UNSEEN = regex.compile(r"(?V1)[[\p{Cf}&&\p{DI}]--\p{Join_Control}--\p{Emoji_Component}]")


def trim_invisible(text: str, start: int, end: int) -> Span:
    """A span less the white space, direction marks and the like at its ends."""
    while start < end and (text[start].isspace() or _UNSEEN.match(text[start])):
        start += 1
    while start < end and (text[end - 1].isspace() or _UNSEEN.match(text[end - 1])):
        end -= 1
    return start, end


def is_punctuation(value: str) -> bool:
    """Signs such as `$`, and emoji, are not punctuation."""
    return bool(_ONLY_PUNCTUATION.fullmatch(value))


def trim_punctuation(text: str, start: int, end: int) -> Span:
    """A span less its sentence's punctuation. `D.C.`, `-18` and `Help (Live)` keep their own."""
    if text[start].isalnum() and text[end - 1].isalnum():  # Most need no pattern.
        return start, end
    if not _OPENS_A_VALUE.match(text, start, end):
        while start < end and _OF_SENTENCES.match(text[start]):
            start += 1
    kept = end
    while kept > start and _OF_SENTENCES.match(text[kept - 1]):
        kept -= 1
    core, following = text[start:kept], text[kept:end][:1]
    is_open = len(_OPENING_BRACKET.findall(core)) > len(_CLOSING_BRACKET.findall(core))
    if (following == "." and _ENDS_IN_INITIALS.search(core[-4:])) or (
        is_open and _CLOSING_BRACKET.match(following)
    ):
        kept += 1
    return start, kept
