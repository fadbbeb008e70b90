"""Macro F1 over the labels of sets, in a form that the paired test can take."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from jaxtyping import Float


def macro_f1_tally(
    gold: Sequence[Collection[str]], predicted: Sequence[Collection[str]]
) -> Float[np.ndarray, "lines 2"]:
    """For each line with a gold label: the score plus the line's influence on it, and 1.

    A mean of ratios is no sum over lines, so each label's F1 is made linear in them. The
    influences add up to 0, and their variance is the score's.
    """
    pairs = {
        line: (set(true), set(guess))
        for line, (true, guess) in enumerate(zip(gold, predicted, strict=True))
        if true
    }
    right = Counter(label for true, guess in pairs.values() for label in true & guess)
    named = Counter(label for pair in pairs.values() for side in pair for label in side)
    f1 = {label: 2 * right[label] / count for label, count in named.items()}
    total = math.fsum(f1.values())
    tally = np.zeros((len(gold), 2))
    for line, (true, guess) in pairs.items():
        influence = math.fsum(
            ((label in other) - f1[label]) / named[label]
            for side, other in ((true, guess), (guess, true))
            for label in side
        )
        tally[line] = (total + len(pairs) * influence) / len(f1), 1
    return tally
