"""R-Drop (Liang et al. 2021): two passes with different dropout are trained to agree."""

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from icsl_jax.method import NO_LABEL, Term, joint_loss, sum_by_utterance


def get_config():
    return ConfigDict({"alpha": 1.0})


def symmetric_kl(a, b, to_probability=jnp.exp):
    """The mean of KL(a, b) and KL(b, a), over the last axis."""
    return 0.5 * ((to_probability(a) - to_probability(b)) * (a - b)).sum(-1)


def loss(forward, params, batch, key, config):
    a, b = (forward(params, batch, each) for each in jax.random.split(key))
    first, second = joint_loss(a, batch, config), joint_loss(b, batch, config)
    terms = {
        name: term._replace(total=(term.total + second[name].total) / 2)
        for name, term in first.items()
    }

    # For each utterance: its intent's divergence, plus the mean of its words'.
    intent = symmetric_kl(a.intents, b.intents, jax.nn.sigmoid if a.multi_intent else jnp.exp)
    is_word = batch.tags != NO_LABEL
    words = sum_by_utterance(is_word, batch)
    tags = sum_by_utterance(is_word * symmetric_kl(a.tags, b.tags), batch) / jnp.maximum(words, 1)
    has_intent = batch.intents != NO_LABEL
    total, count = (has_intent * intent + tags).sum(), (has_intent | (words > 0)).sum()
    return terms | {"rdrop": Term(total, count, config.method.alpha)}
