"""Hard example mining: the steps are spent on what is not yet learnt.

Most of a whole data set is learnt in one pass, and then gives next to no gradient.
"""

import numpy as np
from jaxtyping import Float

from icsl_jax.method import Settings

PART = "hard_examples"


def sample_weights(
    errors: Float[np.ndarray, " examples"], config: Settings
) -> Float[np.ndarray, " examples"]:
    """An error is bounded where a loss is not, so a wrong label cannot take all the steps."""
    weights = errors**config.train.hard_examples
    return np.where(np.isnan(errors), np.nanmean(weights), weights)
