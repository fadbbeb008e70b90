"""A slot as text: what an adapter reads of it, in pretraining and afterwards."""

import math
from collections.abc import Sequence

from icsl_jax.data.labels import spelt_out
from icsl_jax.data.record import Slot

VALUES_TO_A_TEXT = 4


def name_text(kind: str, description: str = "") -> str:
    slot = Slot.of_kind(kind, "", 0, 0)
    name = spelt_out(" ".join(filter(None, [slot.role, slot.label, slot.group]))) or kind
    return f"{name}: {description}" if description else name


def value_texts(values: Sequence[str]) -> list[str]:
    different = list(dict.fromkeys(values))
    count = math.ceil(len(different) / VALUES_TO_A_TEXT)
    return ["; ".join(different[first::count]) for first in range(count)]
