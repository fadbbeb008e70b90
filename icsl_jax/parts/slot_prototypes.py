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
    return start._replace(params=start.params | head)
