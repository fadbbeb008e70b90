"""The energy score (Liu et al. 2020) in place of the distance, for out-of-scope detection.

A softmax hides how large its logits are, and they are larger for a text that is like train.
"""

from scipy.special import logsumexp


def get_config():
    return {"energy_temperature": 1.0}


def in_scope_score(output, spec, config):
    """Higher is more in scope. The run fits a confidence and a threshold to it."""
    temperature = config.method.energy_temperature
    logits = output.intent_logits[: len(spec.labels.intents)]
    return temperature * logsumexp(logits / temperature)
