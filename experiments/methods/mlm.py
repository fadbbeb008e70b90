"""Masked-word training on the task's own text (Gururangan et al. 2020).

It is a first stage, which learns no labels, so dev cannot choose its epoch: set `train.keep=last`.
A second run then takes it as `model.start_from`.
"""

import jax
import jax.numpy as jnp
import optax

from icsl_jax.method import Term, joint_loss

TABLE = "encoder.words.embedding"


def get_config():
    # With a `task_weight`, the task is learnt beside the masked words, in one stage.
    return {"share": 0.15, "task_weight": 0.0}


def make_params(params, spec, key, config):
    """BERT's head for masked words. It serves the loss alone, and is not saved."""
    hidden, (tokens, size) = spec.architecture.hidden_size, params[TABLE].shape
    return {
        "mlm.kernel": jnp.eye(hidden, size),
        "mlm.scale": jnp.ones(size),
        "mlm.bias": jnp.zeros(tokens),
    }


def loss(forward, params, batch, key, config):
    special = forward.spec.special_ids
    if special.mask is None:
        raise ValueError("the tokenizer has no mask token")
    choosing, hiding, dropping, for_task = jax.random.split(key, 4)

    # A word is chosen whole: each token follows the draw at its word's first.
    columns = jnp.arange(batch.ids.shape[1])[None]
    firsts = jax.lax.cummax(jnp.where(batch.is_word, columns, 0), axis=1)
    draws = jax.random.bernoulli(choosing, config.method.share, batch.ids.shape)
    edges = jnp.array([each for each in (special.start, special.end) if each is not None], int)
    is_chosen = jnp.take_along_axis(draws, firsts, 1) & (batch.segments > 0)
    is_chosen &= ~jnp.isin(batch.ids, edges)

    # Some stay as they are, since the task's own text has no masks.
    is_hidden = is_chosen & jax.random.bernoulli(hiding, 0.9, batch.ids.shape)
    masked = batch._replace(ids=jnp.where(is_hidden, special.mask, batch.ids))
    states = forward(params, masked, dropping).encoded.states

    # The decoder is the word embeddings themselves, whose rows are the tokenizer's ids.
    hidden = jax.nn.standardize(jax.nn.gelu(states @ params["mlm.kernel"]))
    logits = (hidden * params["mlm.scale"][None, None]) @ params[TABLE].T
    logits += params["mlm.bias"][None, None]
    each = optax.softmax_cross_entropy_with_integer_labels(logits, batch.ids)
    terms = {"mlm": Term(jnp.where(is_chosen, each, 0).sum(), is_chosen.sum())}
    if weight := config.method.task_weight:
        for name, term in joint_loss(forward(params, batch, for_task), batch, config).items():
            terms[name] = term._replace(weight=weight * term.weight)
    return terms
