"""The best valid sequence of tags, under a softmax head or a CRF. Tag ids are those of `Labels`."""

from functools import cache

import numpy as np
from jaxtyping import Float, Int

TagScores = Float[np.ndarray, "words tags"]
Transitions = Float[np.ndarray, "tags+1 tags+1"]
"""As in model/crf.py: the last row and column are the edge of the sequence."""


def best_valid_path(
    scores: TagScores, transitions: Transitions | None = None
) -> Int[np.ndarray, " words"]:
    """The likeliest tags in which each `I-` follows its own type."""
    edge = scores.shape[1]
    if transitions is None:
        greedy = scores.argmax(axis=1)
        if not _validity(edge)[[edge, *greedy[:-1]], greedy].any():
            return greedy
    allowed = _validity(edge) if transitions is None else _validity(edge) + transitions

    best = allowed[edge, :edge] + scores[0]
    came_from = np.empty(scores.shape, np.int32)
    for word in range(1, len(scores)):
        arrivals = best[:, None] + allowed[:edge, :edge]
        came_from[word] = arrivals.argmax(axis=0)
        best = arrivals[came_from[word], np.arange(edge)] + scores[word]
    path = np.empty(len(scores), np.intp)
    path[-1] = (best + allowed[:edge, edge]).argmax()
    for word in range(len(scores) - 1, 0, -1):
        path[word - 1] = came_from[word, path[word]]
    return path


def log_marginals(scores: TagScores, transitions: Transitions) -> TagScores:
    """Each tag's log-probability at each word, over all of a CRF's paths."""
    edge = scores.shape[1]
    weights = np.exp(transitions.astype(np.float64) - transitions.max())
    emitted = np.exp(scores.astype(np.float64))

    def sweep(emitted: TagScores, weights: Transitions) -> TagScores:
        """For each word, how much of what lies before it leads to each tag."""
        arriving = [weights[edge, :edge]]
        for word in emitted[:-1]:
            leaving = arriving[-1] * word
            arriving.append(leaving / leaving.sum() @ weights[:edge, :edge])
        return np.log(arriving)

    joint = sweep(emitted, weights) + scores + sweep(emitted[::-1], weights.T)[::-1]
    return joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)


@cache
def _validity(tag_count: int) -> Transitions:
    """0 where one tag may follow another, and minus infinity where it may not."""
    validity = np.zeros((tag_count + 1, tag_count + 1))
    inside = np.arange(2, tag_count, 2)
    validity[:, inside] = -np.inf
    validity[inside, inside] = validity[inside - 1, inside] = 0
    return validity
