"""Texts that every model is measured against, to set its scope. No model is trained on them.

A language model wrote, translated and sorted them all, so they are model-labelled.
"""

from importlib.resources import files


def unrelated() -> list[str]:
    """English requests on many subjects, few of which any one assistant serves."""
    return _lines("unrelated.txt")


def nonsense() -> list[str]:
    return _lines("nonsense.txt")


def short_replies() -> list[str]:
    """As short as nonsense, but people mean something by them."""
    return _lines("short_replies.txt")


def translations() -> list[list[str]]:
    """Each row is one request in several languages, English first."""
    return [line.split("\t") for line in _lines("translations.tsv")[1:]]


def _lines(name: str) -> list[str]:
    return files(__name__).joinpath(name).read_text("utf-8").splitlines()
