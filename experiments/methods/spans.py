"""Classifying spans in place of tagging words (Sohrab and Miwa 2018)."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from icsl_jax.method import NO_LABEL, Term, joint_loss


def get_config():
    return {"longest": 12, "hidden": 128}  # A slot of more words than `longest` is never found.


def following(batch, count):
    """At each word, the columns of `count` words from it on, and whether its utterance has them."""
    rows = jnp.arange(len(batch.ids))[:, None, None]
    ranks = jnp.cumsum(batch.is_word, 1)[..., None] - 1 + jnp.arange(count)[None, None]
    places = rows, jnp.argsort(~batch.is_word, 1, stable=True)[rows, ranks]
    exists = batch.is_word[..., None] & (ranks < batch.is_word.sum(1)[rows])
    return places, exists & (batch.segments[places] == batch.segments[..., None])


class SpanHeads(nn.Module):
    spec: object
    config: object

    @nn.compact
    def __call__(self, encoded, batch):
        size, longest = self.config.method.hidden, self.config.method.longest
        dropout = nn.Dropout(self.config.model.dropout, deterministic=not self.has_rng("dropout"))
        start, states = nn.initializers.normal(0.02), dropout(encoded.states)
        intents = nn.Dense(self.spec.num_intents, kernel_init=start)(dropout(encoded.pooled))

        # A span is its first word, its last word and its length. Class 0 is no slot.
        first, last = (nn.Dense(size, kernel_init=start)(states) for _ in range(2))
        length = self.param("length", start, (1, 1, longest, size))
        hidden = nn.gelu(first[:, :, None] + last[following(batch, longest)[0]] + length)
        spans = nn.Dense(1 + len(self.spec.labels.slots), kernel_init=start)(hidden)
        # Few spans are slots. Without that start, the first steps wreck the encoder to learn it.
        return intents, None, {"spans": nn.log_softmax(spans.at[..., 0].add(6.0))}


def make_heads(spec, config):
    return SpanHeads(spec, config)


def loss(forward, params, batch, key, config):
    output = forward(params, batch, key)
    places, exists = following(batch, config.method.longest + 1)
    # Each B- tag is odd, and its I- tag is the next. A slot ends where the I- tags do.
    opening, tags = batch.tags[..., None], jnp.where(exists, batch.tags[places], 0)
    length = jnp.cumprod(tags[..., 1:] == opening + 1, -1).sum(-1, keepdims=True)
    is_slot = (opening % 2 == 1) & (length == jnp.arange(config.method.longest)[None, None])
    gold = jnp.where(is_slot, (opening + 1) // 2, 0)
    each = -jnp.take_along_axis(output.extra["spans"], gold[..., None], -1)[..., 0]
    is_known = batch.tags != NO_LABEL
    total = jnp.where(exists[..., :-1] & is_known[..., None], each, 0).sum()
    term = Term(total, is_known.sum(), config.train.slot_loss_weight)
    return {"intent": joint_loss(output, batch, config)["intent"], "span": term}


def decode(output, words, spec, config):
    """The likeliest spans first, leaving out any that would overlap one already taken."""
    scores = output.extra["spans"]
    kinds, best, is_free, spans = scores.argmax(-1), scores.max(-1), np.ones(len(words), bool), []
    for first, more in sorted(np.argwhere(kinds > 0).tolist(), key=lambda at: -best[*at]):
        if first + more < len(words) and is_free[first : first + more + 1].all():
            is_free[first : first + more + 1] = False
            kind = spec.labels.slots[kinds[first, more] - 1]
            spans.append((first, first + more, kind, np.exp(best[first, more])))
    return output.intents, spans
