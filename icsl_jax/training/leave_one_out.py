"""Confidences for a model that has trained on every line. docs/few_examples.md has the method.

After training, each line is too well known to say anything of new text. Before it, a line that is
left out of its intent's mean is new. The two factors below carry what it shows across training.
"""

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.model.scope import Features, Scope
from icsl_jax.training.calibration import spread

TEMPERATURE_IF_ALL_RIGHT = 0.71
SPREAD_FACTOR = 1.35
"""Training draws typical texts in and leaves odd ones, so their distances come to vary more."""
_FOLDS = 10
Groups = Int[np.ndarray, " lines"]


def temperature(cosines: Float[np.ndarray, "lines intents"], intents: Groups) -> float:
    """The cosine head's, from each line's cosines with means that leave it out."""
    has_peer = np.bincount(intents)[intents] > 1
    is_right = (cosines.argmax(axis=1) == intents)[has_peer]
    # A few imagined lines at the accuracy that gives 1, for data with hardly any.
    accuracy = (is_right.sum() + 5 * TEMPERATURE_IF_ALL_RIGHT) / (len(is_right) + 5)
    return float(TEMPERATURE_IF_ALL_RIGHT / accuracy)


def distances(features: Features, groups: Groups) -> tuple[float, float] | None:
    """The median and deviation to expect of new lines in scope, if any intent has two lines."""
    folds = np.empty(len(groups), int)
    folds[np.argsort(groups, kind="stable")] = np.arange(len(groups)) % _FOLDS
    folds[np.bincount(groups)[groups] < 2] = -1
    found = [
        Scope.fit(features[folds != fold], groups[folds != fold]).distances(features[folds == fold])
        for fold in np.unique(folds[folds >= 0])
    ]
    if not found:
        return None
    middle, deviation = spread(np.concatenate(found))
    return middle, SPREAD_FACTOR * deviation
