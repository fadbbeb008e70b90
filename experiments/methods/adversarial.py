"""Adversarial training (Miyato et al. 2017): also learn from embeddings moved to raise the loss."""

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from icsl_jax.method import joint_loss, sum_by_utterance, to_pieces


def get_config():
    # `epsilon` is the length of the step, over all of an utterance's word embeddings.
    return ConfigDict({"epsilon": 0.2, "weight": 1.0})


def loss(forward, params, batch, key, config):
    def summed(perturbation):
        terms = joint_loss(forward(params, batch, key, perturbation), batch, config)
        return sum(term.weight * term.total for term in terms.values()), terms

    hidden = params["encoder.words.embedding"].shape[-1]
    gradient, clean = jax.grad(summed, has_aux=True)(jnp.zeros((*batch.ids.shape, hidden)))
    gradient = jax.lax.stop_gradient(gradient)

    # Each utterance has its own norm, so its step does not depend on the rest of the batch.
    norm = to_pieces(jnp.sqrt(sum_by_utterance((gradient**2).sum(-1), batch)), batch)
    step = config.method.epsilon * gradient / jnp.maximum(norm, 1e-12)[..., None]
    attacked = summed(step)[1]
    return clean | {
        f"adversarial_{name}": term._replace(weight=config.method.weight * term.weight)
        for name, term in attacked.items()
    }
