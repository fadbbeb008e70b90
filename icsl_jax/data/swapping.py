"""New utterances, made by swapping slot values for others of their type."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from icsl_jax.data.record import Slot, Utterance

SWAPPED_SHARE = 0.7


def with_swapped_copies(utterances: Sequence[Utterance], copies: int) -> Iterator[Utterance]:
    """The utterances, and then `copies` variants of each. All values are equally likely.

    One with nothing to swap is repeated, so that intents keep their shares. The variants are the
    same for every seed, which keeps the batches' shape, and so the compiled step, the same too.
    """
    yield from utterances
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for slot in (slot for utterance in utterances for slot in utterance.slots or ()):
        found[_value_type(slot)][slot.value] = None
    values, chance = {kind: list(each) for kind, each in found.items()}, Random(0)
    for utterance in [*utterances] * copies:
        text, slots, done = "", [], 0
        for slot in utterance.slots or ():
            is_swapped = chance.random() < SWAPPED_SHARE
            value = chance.choice(values[_value_type(slot)]) if is_swapped else slot.value
            text += utterance.text[done : slot.start] + value
            slots.append(
                replace(
                    slot, start=len(text) - len(value), end=len(text), value=value, canonical=None
                )
            )
            done = slot.end
        text += utterance.text[done:]
        if text == utterance.text:
            yield utterance
        else:
            words = utterance.words and tuple(text.split())
            yield replace(utterance, text=text, slots=tuple(slots), words=words)


def _value_type(slot: Slot) -> str:
    """`toloc.city_name` and `fromloc.city_name` take the same values."""
    return slot.label.rpartition(".")[2]
