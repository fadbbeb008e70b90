"""Changes to a text that leave its request as it is. Slots and words follow."""

import re
from random import Random
from string import digits

from icsl_jax.data import background
from icsl_jax.data.augmentation import edit
from icsl_jax.data.record import Utterance

_ENDINGS = ("", ".", "?", "!", "...", "!!", "??", " ?", " :)", " 🙂", " 🙏", " 😅", " 🦩")
_LONG_WORD = re.compile(r"[^\W\d_]{3,}")


def polite(utterance: Utterance, rng: Random) -> Utterance:
    """With greetings, apologies or thanks around it."""
    count, end = rng.randint(1, 4), len(utterance.text)
    first = rng.randint(count // 3, count - count // 3)
    before = "".join(f"{each} " for each in rng.sample(background.openings(), first))
    after = "".join(f" {each}" for each in rng.sample(background.closings(), count - first))
    return edit(utterance, [(0, 0, before), (end, end, after)])


def mistyped(utterance: Utterance, rng: Random) -> Utterance:
    """With one letter dropped, doubled, swapped with the next or missed for its neighbour."""
    text = utterance.text
    places = [at for word in _LONG_WORD.finditer(text) for at in range(*word.span())[:-1]]
    if not places:
        return utterance
    at = rng.choice(places)
    first, second = text[at], text[at + 1]
    missed = rng.choice(background.keys_beside(second))
    typed = rng.choice([first, first + 2 * second, second + first, first + missed])
    return edit(utterance, [(at, at + 2, typed)])


def punctuated(utterance: Utterance, rng: Random) -> Utterance:
    """With another ending: a mark, an emoji, or none where it had one."""
    return ending_in(utterance, rng.choice(_ENDINGS))


def ending_in(utterance: Utterance, ending: str) -> Utterance:
    text = utterance.text
    end = max([len(text.rstrip(" .?!")) or len(text), *(s.end for s in utterance.slots or ())])
    return edit(utterance, [(end, len(text), ending)])


def with_new_values(utterance: Utterance, rng: Random) -> Utterance:
    """With other digits, or a name that the data lacks, in one of its slots."""
    if not utterance.slots:
        return utterance
    slot = rng.choice(utterance.slots)
    value, count = re.subn(r"\d", lambda _: rng.choice(digits), slot.value)
    new = value if count else rng.choice(background.names())
    return edit(utterance, [(slot.start, slot.end, new)])


KINDS = (polite, mistyped, punctuated, with_new_values)
