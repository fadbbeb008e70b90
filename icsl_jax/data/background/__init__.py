"""Texts that every model is measured against, to fit its rejection, and some to rehearse.

A language model wrote, translated and sorted them all, so they are model-labelled.
"""

from functools import cache
from importlib.resources import files
from string import ascii_lowercase

_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_MEANINGFUL = ("k", "n", "y", "mmm")


def unrelated() -> list[str]:
    """English requests on many subjects, few of which any one assistant serves."""
    return _lines("unrelated.txt")


def with_values() -> list[str]:
    """A sample of the pretraining corpus, without its labels. Only these are ever trained on."""
    return _lines("with_values.txt")


def nonsense() -> list[str]:
    """With what a hand does on a keyboard: one key, a held key, and a run along a row."""
    keys = [letter * count for letter in ascii_lowercase for count in (1, 3)]
    runs = [row[at : at + 3] for row in _KEYBOARD for at in range(len(row) - 2)]
    return [text for text in (*keys, *runs, *_lines("nonsense.txt")) if text not in _MEANINGFUL]


def short_replies() -> list[str]:
    """As short as nonsense, but people mean something by them."""
    return _lines("short_replies.txt")


def translations() -> list[list[str]]:
    """Each row is one request in several languages, English first."""
    return [line.split("\t") for line in _lines("translations.tsv")[1:]]


def openings() -> list[str]:
    """Greetings, apologies and small talk, which may come before any request."""
    return _lines("openings.txt")


def closings() -> list[str]:
    return _lines("closings.txt")


def names() -> list[str]:
    """Of people and places in many countries, and of made-up firms and works."""
    return _lines("names.txt")


def keys_beside(letter: str) -> str:
    """Those in its row of the keyboard, or the letter itself if it is in none."""
    rows = ((row, row.index(letter.lower())) for row in _KEYBOARD if letter.lower() in row)
    return next((row[at - 1 : at] + row[at + 1 : at + 2] for row, at in rows), letter)


def _lines(name: str) -> list[str]:
    return _text(name).splitlines()


@cache
def _text(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")
