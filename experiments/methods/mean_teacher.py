"""Mean teacher (Tarvainen and Valpola 2017): a running average of the weights teaches the model.

The average is also what dev and test are scored with, and what is saved.
"""

import jax
import jax.numpy as jnp

from icsl_jax.method import NO_LABEL, Term, joint_loss


def get_config():
    return {"ema_decay": 0.99, "consistency": 1.0}


def update_state(state, params, step, config):
    if state is None:
        return params
    # The first steps would otherwise be averaged with little but the untrained model.
    decay = jnp.minimum(config.method.ema_decay, (1 + step) / (10 + step))
    return {name: decay * state[name] + (1 - decay) * params[name] for name in params}


def scored_params(params, state, config):
    return state


def loss(forward, params, batch, key, config, state):
    student = forward(params, batch, key)
    teacher = forward(forward.params_from(state), batch)

    def term(ours, theirs, is_known, to_probability=jnp.exp):
        squares = jnp.square(to_probability(ours) - to_probability(theirs)).sum(-1)
        weight = config.method.consistency * batch.progress  # At first the teacher knows nothing.
        return Term((is_known * squares).sum(), is_known.sum(), weight)

    of_intents = jax.nn.sigmoid if student.multi_intent else jnp.exp
    has_intent = batch.intents != NO_LABEL
    return joint_loss(student, batch, config) | {
        "intent_consistency": term(student.intents, teacher.intents, has_intent, of_intents),
        "slot_consistency": term(student.tags, teacher.tags, batch.is_word),
    }
