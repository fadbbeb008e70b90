"""The best valid sequence of tags, under a softmax head, a CRF or train's own bigrams of tags.

Tag ids are those of `Labels`: 0 is `O`, each odd one a `B-`, and the one after that its `I-`.
"""

from functools import lru_cache

import numpy as np
from jaxtyping import Float, Int

TagScores = Float[np.ndarray, "words tags"]
Path = Int[np.ndarray, " words"]
_MANY_TAGS, _LEADERS = 200, 16
_BEAM = 40


def best_valid_path(scores: TagScores) -> Path:
    """The likeliest tags in which each `I-` follows its own type, in time linear in the tags."""
    path = scores.argmax(axis=1)
    tags = path.tolist()
    pairs = zip([0, *tags], tags, strict=False)
    if all(tag % 2 or not tag or tag - before in (0, 1) for before, tag in pairs):
        return path

    # `O` and `B-` can follow the best tag of all, and `I-` only the better of its type's two.
    best = scores.astype(np.float64)
    best[0, 2::2] = -np.inf
    for word in range(1, len(best)):
        before = best[word - 1]
        arriving = np.full_like(before, before.max())
        arriving[2::2] = np.maximum(before[1::2], before[2::2])
        best[word] += arriving
    tag = 0
    for word in reversed(range(len(best))):
        start, end = (tag - 1, tag + 1) if tag and not tag % 2 else (0, None)
        tag = start + int(best[word, start:end].argmax())
        path[word] = tag
    return path


class Viterbi:
    """A CRF's transitions. As in model/crf.py, the last row and column are the sequence's edge."""

    def __init__(self, transitions: Float[np.ndarray, "tags+1 tags+1"]) -> None:
        exact = transitions.astype(np.float64)
        # Large marginals wait on memory. Float32 halves it, where no weight is near underflow.
        kind = np.float32 if len(exact) > _MANY_TAGS and np.ptp(exact) < 30 else np.float64
        self._weights = np.exp(exact - exact.max()).astype(kind)
        self._reversed = np.ascontiguousarray(self._weights.T)
        inside = np.arange(2, len(exact) - 1, 2)
        allowed = exact.copy()
        allowed[:, inside] = -np.inf
        for before in (inside - 1, inside):
            allowed[before, inside] = exact[before, inside]
        self._first, self._last, self._between = (
            allowed[-1, :-1],
            allowed[:-1, -1],
            allowed[:-1, :-1],
        )
        self._inside, self._free = inside, np.setdiff1d(np.arange(len(exact) - 1), inside)
        self._to_free = np.ascontiguousarray(self._between[:, self._free])
        self._most_to_free = self._to_free.max(axis=1)

    def best_valid_path(self, scores: TagScores) -> Path:
        """Viterbi's path. It skips only the tags that provably cannot lie on it."""
        inside, between = self._inside, self._between
        opened, continued = between[inside - 1, inside], between[inside, inside]
        best = scores.astype(np.float64)
        best[0] += self._first
        for word in range(1, len(best)):
            before = best[word - 1]
            best[word, self._free] += self._best_arrivals(before)
            best[word, 2::2] += np.maximum(before[1::2] + opened, before[2::2] + continued)
        path, onward = np.empty(len(best), np.intp), self._last
        for word in reversed(range(len(best))):
            path[word] = (best[word] + onward).argmax()
            onward = between[:, path[word]]
        return path

    def with_repeats_penalised(
        self, scores: TagScores, path: Path, penalties: Float[np.ndarray, " tags"]
    ) -> Path:
        """The best that a beam finds if a tag costs its penalty each time after the first.

        `path` is the best without them.
        """
        if not (cost := _repeat_cost(path, penalties)):
            return path
        totals, costs = np.zeros(1), np.zeros((1, len(penalties)))
        paths, onward = np.zeros((1, 0), np.intp), self._first[None]
        for word in scores:
            grown = (totals[:, None] + onward + word - costs).ravel()
            kept = min(_BEAM, len(grown))
            leaders = np.flatnonzero(grown >= np.partition(grown, -kept)[-kept])
            best = leaders[np.argsort(-grown[leaders], kind="stable")[:kept]]
            parents, tags = np.divmod(best, len(word))
            totals, costs, onward = grown[best], costs[parents], self._between[tags]
            costs[np.arange(len(best)), tags] = penalties[tags]
            paths = np.column_stack([paths[parents], tags])
        totals += self._last[paths[:, -1]]
        moves = self._first[path[0]] + self._between[path[:-1], path[1:]].sum()
        own = scores[np.arange(len(path)), path].sum() + moves + self._last[path[-1]] - cost
        return paths[totals.argmax()] if totals.max() > own else path

    def _best_arrivals(self, before: Float[np.ndarray, " tags"]) -> Float[np.ndarray, " free"]:
        """At `O` and each `B-`, which may follow any tag."""
        rivals: slice | np.ndarray = slice(None)
        if len(before) > _MANY_TAGS:
            # A tag is no rival if its best move gives less than the leaders give everywhere.
            leaders = np.argpartition(before, -_LEADERS)[-_LEADERS:]
            floor = (before[leaders, None] + self._to_free[leaders]).max(axis=0).min()
            rivals = ~(before + self._most_to_free < floor)
        arrivals: np.ndarray = (before[rivals, None] + self._to_free[rivals]).max(axis=0)
        return arrivals

    def log_marginals(self, scores: TagScores) -> TagScores:
        """Each tag's log-probability at each word, over all paths."""
        emitted = np.exp(scores.astype(np.float64))
        negligible = np.finfo(self._weights.dtype).tiny ** 0.6

        def sweep(emitted: TagScores, weights: np.ndarray) -> TagScores:
            """For each word, how much of what lies before it leads to each tag (a row)."""
            arriving = [weights[:-1, -1]]
            for word in emitted[:-1]:
                leaving = arriving[-1] * word
                shares = (leaving / leaving.sum()).astype(weights.dtype)
                shares[shares < negligible] = 0  # Subnormals are slow.
                # A matrix product would wait for BLAS's threads, for long on a busy machine.
                arriving.append(np.vecdot(weights[:-1, :-1], shares))
            return np.array(arriving, np.float64)

        around = sweep(emitted, self._reversed) * sweep(emitted[::-1], self._weights)[::-1]
        return scores + np.log(around / (around * emitted).sum(axis=1, keepdims=True))


@lru_cache(maxsize=8)
def without_transitions(tags: int) -> Viterbi:
    """For a softmax head, under which any valid pair of tags is as good as another."""
    return Viterbi(np.zeros((tags + 1, tags + 1)))


def _repeat_cost(path: Path, penalties: Float[np.ndarray, " tags"]) -> float:
    return float(penalties[path].sum() - penalties[np.unique(path)].sum())
