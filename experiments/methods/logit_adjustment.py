"""Logit adjustment (Menon et al. 2021), for intents of very different sizes.

In training, each intent's logit is raised by the log of its share of train. A common intent then
need not win by its own logit, and prediction, which has no such help, favours the rare ones.
"""

import jax
import numpy as np

from icsl_jax.method import joint_loss


def get_config():
    return {"tau": 1.0}


def prepare(start, config):
    labels = start.spec.labels
    if labels.is_multi:
        raise ValueError("it adjusts a softmax, which multi-label intents lack")
    intents = [index for each in start.data.train for index in labels.intent_ids(each)]
    counts = 1 + np.bincount(np.array(intents, int), minlength=start.spec.num_intents)
    return start._replace(prepared=np.log(counts / counts.sum(), dtype=np.float32))


def loss(forward, params, batch, key, config, prepared):
    output = forward(params, batch, key)
    adjusted = jax.nn.log_softmax(output.intents + config.method.tau * prepared[None, None])
    return joint_loss(output.replace(intents=adjusted), batch, config)
