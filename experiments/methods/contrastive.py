"""Supervised contrastive learning (Khosla et al. 2020; Gunel et al. 2021).

The vectors of utterances with one intent are drawn together, and away from the batch's others.
"""

import jax
import jax.numpy as jnp

from icsl_jax.method import NO_LABEL, Term, joint_loss


def get_config():
    return {"temperature": 0.1, "weight": 0.5}


def loss(forward, params, batch, key, config):
    output = forward(params, batch, key)
    # A device holds only some of an update's rows, and each utterance must meet all the others.
    pooled, intents = forward.gather((output.encoded.pooled, batch.intents))
    intents = intents.ravel()
    vectors = pooled.reshape(len(intents), -1)
    vectors *= jax.lax.rsqrt((vectors**2).sum(-1, keepdims=True) + 1e-6)

    is_real = intents != NO_LABEL
    is_pair = is_real[:, None] & is_real[None] & ~jnp.eye(len(intents), dtype=bool)
    is_positive = is_pair & (intents[:, None] == intents[None])
    similarity = jnp.matmul(vectors, vectors.T, precision="highest") / config.method.temperature
    log_shares = jax.nn.log_softmax(jnp.where(is_pair, similarity, -1e9))
    each = -jnp.where(is_positive, log_shares, 0).sum(-1) / jnp.maximum(is_positive.sum(-1), 1)

    # Every device gives this same sum and count, so their mean is that of one device.
    term = Term(each.sum(), is_positive.any(-1).sum(), config.method.weight)
    return joint_loss(output, batch, config) | {"contrastive": term}
