"""Simulated errors of speech recognition, drawn anew for every epoch.

A word may be misheard, split, joined to the next, dropped, or follow a filler. These are rules
of thumb for English, and not the errors of any real recogniser.
"""

import re

from icsl_jax.method import edit

SOUND_ALIKE = [
    *(("to", "two", "too"), ("for", "four"), ("there", "their"), ("one", "won"), ("by", "buy")),
    *(("fare", "fair"), ("eight", "ate"), ("right", "write"), ("a", "the"), ("in", "and", "on")),
]
HOMOPHONES = {word: [w for w in group if w != word] for group in SOUND_ALIKE for word in group}
NEAR_LETTERS = dict(zip("bpdtgkmnszfvaeioulr", "pbtdkgnmzsvfeaeuorl", strict=True))
FILLERS = ("uh ", "um ", "er ")


def get_config():
    # `rate` is the share of words that go wrong.
    return {"rate": 0.1}


def misheard(word, rng):
    if word.lower() in HOMOPHONES:
        return str(rng.choice(HOMOPHONES[word.lower()]))
    if not (places := [i for i, letter in enumerate(word) if letter in NEAR_LETTERS]):
        return word
    i = rng.choice(places)
    return word[:i] + NEAR_LETTERS[word[i]] + word[i + 1 :]


def errors(utterance, rng, rate):
    """Each is a start, an end, and what is heard in their place."""
    text = utterance.text
    edges = {edge for slot in utterance.slots or () for edge in (slot.start, slot.end)}
    for match in re.finditer(r"[^\W\d_]+", text):
        if rng.random() >= rate:
            continue
        (start, end), word = match.span(), match[0]
        kind = rng.choice(["drop", "filler", "split", "join", "mishear"], p=[0.15] * 4 + [0.4])
        if kind == "drop" and word != text.strip():
            yield start, end, ""
        elif kind == "filler":
            yield start, start, str(rng.choice(FILLERS))
        elif kind == "split" and len(word) > 4:
            yield start + len(word) // 2, start + len(word) // 2, " "
        # A word has one tag, so none is joined across the edge of a slot.
        elif kind == "join" and text[end : end + 1] == " " and edges.isdisjoint((end, end + 1)):
            yield end, end + 1, ""
        else:
            yield start, end, misheard(word, rng)


def augment(utterances, epoch, rng, config):
    noisy = (edit(each, errors(each, rng, config.method.rate)) for each in utterances)
    return [new if new.text.strip() else old for old, new in zip(utterances, noisy, strict=True)]
