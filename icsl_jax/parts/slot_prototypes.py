"""Slot prototypes: the slot head starts from each slot's name, description and some values.

An adapter has learnt to read those, so the tagger is useful before its first step.
"""

from icsl_jax.method import Settings, Start

PART = "slot_prototypes"


def prepare(start: Start, config: Settings) -> Start:
    if not (start.read_slots and start.spec.labels.slots and "slot_head.kernel" in start.params):
        return start
    head = start.read_slots(*start.slot_texts())
    # Each word is unsure of its type anew, which would cut long values short.
    head["slot_head.bias"][2::2] += config.slot_prototypes.inside_bonus
    is_tuned = any(line.slots is not None for line in start.data.train)
    # A tagger that has fitted its few examples is too sure, and may have no dev set to show that.
    temperature = config.slot_prototypes.temperature if is_tuned else 1.0
    return start._replace(params=start.params | head, slot_temperature=temperature)
