"""A linear-chain CRF's likelihood over packed rows. inference/viterbi.py decodes it.

`transitions[i, j]` scores tag `j` after tag `i`. Its last row and column stand for the edge of a
sequence, so they score the first and the last tag.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from icsl_jax.data.labels import NO_LABEL

MOST_UNROLLED = 128
"""Columns. A loop would split a GPU's graph of kernels, but wider rows would compile slowly."""
Scores = Float[Array, "rows width tags"]
Transitions = Float[Array, "tags+1 tags+1"]
_einsum = partial(jnp.einsum, precision="highest")


class Chains(NamedTuple):
    """A chain runs over one segment's labelled tokens alone."""

    is_word: Bool[Array, "rows width"]
    is_first: Bool[Array, "rows width"]
    is_last: Bool[Array, "rows width"]
    before: Int[Array, "rows width"]
    """The column of each word's predecessor."""
    weights: Float[Array, "rows width 1"] | float
    """That of each word's sequence."""


def negative_log_likelihood(
    scores: Scores,
    transitions: Transitions,
    tags: Int[np.ndarray, "rows width"],
    segments: Int[np.ndarray, "rows width"],
    weights: Float[Array, "rows width 1"] | float = 1.0,
) -> Float[Array, ""]:
    """Summed over sequences."""
    _, width, edge = scores.shape
    is_word = jnp.asarray(tags != NO_LABEL)
    linked = (segments[:, :, None] == segments[:, None, :]) & is_word[:, None, :]
    before = jnp.where(jnp.tril(linked, -1), jnp.arange(width)[None, None], -1).max(-1)
    is_first, is_last = is_word & (before < 0), is_word & ~jnp.triu(linked, 1).any(-1)
    chains = Chains(is_word, is_first, is_last, jnp.maximum(before, 0), weights)

    gold = jax.nn.one_hot(tags, edge)
    counts = _with_edges(_pairs(gold, weights * gold, chains), weights * gold, chains)
    along_gold = jnp.where(gold > 0, weights * scores, 0).sum() + (counts * transitions).sum()
    return _log_partition(scores, transitions, chains) - along_gold


# Differentiating the recursion would take a dozen kernels a column, where this takes one.
@jax.custom_jvp
def _log_partition(scores: Scores, transitions: Transitions, chains: Chains) -> Float[Array, ""]:
    return _forward_backward(scores, transitions, chains)[0]


@_log_partition.defjvp
def _log_partition_jvp(
    primals: tuple[Scores, Transitions, Chains], tangents: tuple[Scores, Transitions, Chains]
) -> tuple[Array, Array]:
    total, marginals, expected = _forward_backward(*primals)
    return total, (marginals * tangents[0]).sum() + (expected * tangents[1]).sum()


def _forward_backward(
    scores: Scores, transitions: Transitions, chains: Chains
) -> tuple[Float[Array, ""], Scores, Transitions]:
    """The sum of the chains' log-partitions, each tag's marginal, and each transition's."""
    top, shift = jax.lax.stop_gradient((scores.max(-1, keepdims=True), transitions.max()))
    emitted, weights = jnp.exp(scores - top), jnp.exp(transitions - shift)

    def both_ways(forward: Array, backward: Array) -> Array:
        return jnp.stack([forward, backward[:, ::-1]])

    arriving = _messages(
        both_ways(emitted, emitted),
        jnp.stack([weights, weights.T]),
        both_ways(chains.is_word, chains.is_word),
        both_ways(chains.is_first, chains.is_last),
    )
    reached, ahead = arriving[0] * emitted, arriving[1, :, ::-1]
    is_word = chains.is_word[..., None]
    so_far, whole = (
        jnp.where(is_word, each.sum(-1, keepdims=True), 1) for each in (reached, reached * ahead)
    )
    # A chain's partition is the product of what each word adds to it, and then its end.
    is_last = chains.is_last[..., None]
    added = jnp.log(jnp.where(is_last, whole, so_far)) + top + shift + is_last * shift
    added, ahead = chains.weights * added, chains.weights * ahead
    marginals = is_word * reached * ahead / whole
    pairs = _pairs(reached / so_far, emitted * ahead / whole, chains) * weights[:-1, :-1]
    return jnp.where(is_word, added, 0).sum(), marginals, _with_edges(pairs, marginals, chains)


def _messages(
    emitted: Float[Array, "2 rows width tags"],
    weights: Float[Array, "2 tags+1 tags+1"],
    is_word: Bool[Array, "2 rows width"],
    is_start: Bool[Array, "2 rows width"],
) -> Float[Array, "2 rows width tags"]:
    """For each direction, the weight with which the words so far lead to each tag of the next."""
    from_edge = weights[:, None, -1, :-1]
    # A further row of ones gives the sum by which the next column divides, in the same kernel.
    onward = jnp.ones_like(weights[:, :, :-1]).at[:, :-1].set(weights[:, :-1, :-1].mT)

    def arriving(message: Array, start: Array) -> Array:
        return jnp.where(start[..., None], from_edge, message[..., :-1] / message[..., -1:])

    def advance(message: Array, column: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        own, word, start = column
        moved = ((arriving(message, start) * own)[:, :, None] * onward[:, None]).sum(-1)
        return jnp.where(word[..., None], moved, message), message

    columns = tuple(jnp.moveaxis(each, 2, 0) for each in (emitted, is_word, is_start))
    scan = partial(jax.lax.scan, advance, jnp.ones((*is_word.shape[:2], weights.shape[-1])))
    _, messages = jax.lax.platform_dependent(
        columns, cpu=scan, default=partial(scan, unroll=MOST_UNROLLED)
    )
    return jnp.moveaxis(jax.vmap(arriving)(messages, columns[2]), 0, 2)


def _pairs(left: Scores, right: Scores, chains: Chains) -> Float[Array, "tags tags"]:
    """Summed over neighbouring words: the first's `left` times the second's `right`."""
    has_before = (chains.is_word & ~chains.is_first)[..., None]
    previous = jnp.take_along_axis(left, chains.before[..., None], 1)
    return _einsum("rwi,rwj->ij", previous, jnp.where(has_before, right, 0))


def _with_edges(pairs: Float[Array, "tags tags"], tags: Scores, chains: Chains) -> Transitions:
    first, last = ((tags * at[..., None]).sum((0, 1)) for at in (chains.is_first, chains.is_last))
    return jnp.block([[pairs, last[:, None]], [first[None], jnp.zeros((1, 1))]])
