"""Hard example mining: after the first epoch, the steps go to the examples not yet learnt.

    icsl train --config demo --config.method.path=experiments/methods/hard_examples.py

Each example is drawn in proportion to its latest error, up to `cap`. Without that limit the steps
would dwell on ambiguous and wrong labels. It saves time only if you lower train.epochs too.
"""

import numpy as np


def get_config():
    return {"cap": 0.15}


def sample_weights(errors, config):
    weights = np.minimum(errors, config.method.cap)
    return np.where(np.isnan(errors), np.nanmean(weights), weights)
