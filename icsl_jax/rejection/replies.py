"""A bare reply, such as "tomorrow", is no request. It is in scope where it was asked for."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from icsl_jax.data.bio import Span
from icsl_jax.data.labels import Labels
from icsl_jax.data.record import split_intents


def reply_confidence(
    text: str,
    words: Sequence[Span],
    tags: Float[np.ndarray, "words tags"],
    labels: Labels,
    intent: str,
) -> float:
    """That at least half of the words are values of the slots which `intent` takes."""
    taken = {
        kind for name in split_intents(intent) for kind in labels.slots_of_intents.get(name, ())
    }
    is_taken = [tag[2:] in taken for tag in labels.tags]
    is_word = [any(map(str.isalnum, text[start:end])) for start, end in words]
    each = np.sort(np.exp(tags[is_word][:, is_taken]).sum(1))
    return float(each[len(each) // 2]) if len(each) else 0.0
