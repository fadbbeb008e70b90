"""An intent's name as a phrase, such as "card arrival" for `card_arrival`."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import regex

from icsl_jax.data.record import means_out_of_scope

_WORD = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{Lo}\p{Lm}\p{M}]+")


def phrases(intents: Sequence[str]) -> dict[int, str]:
    """By the intent's index, for those whose name has words of its own.

    Digits go, and so does a prefix that all share. `17` and `INT_03` are thus left with none.
    """
    words = {
        index: [word.lower() for word in _WORD.findall(name)]
        for index, name in enumerate(intents)
        if not means_out_of_scope(name)
    }
    columns = zip(*words.values(), strict=False)
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    found = {index: " ".join(each[shared:]) for index, each in words.items()}
    counts = Counter(found.values())
    return {index: text for index, text in found.items() if len(text) > 1 and counts[text] == 1}
