"""The CRF against brute force over every path."""

from itertools import pairwise, product

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from icsl_jax.inference.viterbi import Viterbi
from icsl_jax.model.crf import negative_log_likelihood

TAGS = EDGE = 3  # O, B-x, I-x
likelihood = jax.jit(jax.value_and_grad(negative_log_likelihood, (0, 1)))


def every_path(scores, transitions):
    return {
        path: scores[range(len(path)), path].sum()
        + sum(transitions[pair] for pair in pairwise([EDGE, *path, EDGE]))
        for path in product(range(TAGS), repeat=len(scores))
    }


@settings(max_examples=40)
@given(st.integers(0, 10_000))
def test_the_likelihood_of_packed_rows_with_holes(seed):
    rng = np.random.default_rng(seed)
    scores, transitions = (
        3 * rng.normal(size=(3, 7, TAGS)),
        3 * rng.normal(size=(TAGS + 1, TAGS + 1)),
    )
    segments = np.array([[1, 1, 1, 1, 2, 3, 3], [1, 1, 2, 2, 2, 0, 0], [0] * 7])
    tags = np.where(segments > 0, rng.integers(-1, TAGS, segments.shape), -1)
    expected = 0
    for row, segment in product(range(3), (1, 2, 3)):
        if (words := (segments[row] == segment) & (tags[row] >= 0)).any():
            paths = every_path(scores[row, words], transitions)
            expected += logsumexp(list(paths.values())) - paths[tuple(tags[row, words])]
    loss, (by_score, by_transition) = likelihood(scores, transitions, tags, segments)
    assert float(loss) == pytest.approx(expected, abs=1e-3)
    assert np.isfinite(by_transition).all()
    assert not np.asarray(by_score)[tags < 0].any()


def by_brute_force(scores, transitions, tags):
    """Of one sequence, for JAX to differentiate."""

    def along(paths):
        whole = np.pad(paths, ((0, 0), (1, 1)), constant_values=EDGE)
        emitted = scores[np.arange(len(tags))[None], paths]
        return emitted.sum(1) + transitions[whole[:, :-1], whole[:, 1:]].sum(1)

    paths = np.array(list(product(range(TAGS), repeat=len(tags))))
    return jax.nn.logsumexp(along(paths)) - along(tags[None])[0]


@pytest.mark.parametrize(("by_score", "by_transition"), [(1, 1), (60, 1), (20, 8)])
def test_the_first_and_second_derivatives(by_score, by_transition):
    rng = np.random.default_rng(0)
    scores = by_score * rng.normal(size=(1, 8, TAGS)).astype(np.float32)
    transitions = by_transition * rng.normal(size=(TAGS + 1, TAGS + 1)).astype(np.float32)
    tags, segments = np.array([[-1, 1, -1, 2, 0, 1, 1, -1]]), np.array([[1, 1, 1, 1, 1, 2, 3, 0]])

    def expected(scores, transitions):
        chains = map(np.array, ([1, 3, 4], [5], [6]))
        return sum(by_brute_force(scores[0, at], transitions, tags[0, at]) for at in chains)

    def derivatives(loss):
        first = jax.grad(loss, (0, 1))
        second = jax.grad(lambda *at: sum((each**2).sum() for each in first(*at)), (0, 1))
        return jax.tree.leaves(jax.jit(lambda *at: (first(*at), second(*at)))(scores, transitions))

    ours = derivatives(lambda *at: negative_log_likelihood(*at, tags, segments))
    for pair in zip(ours, derivatives(expected), strict=True):
        np.testing.assert_allclose(*pair, atol=2e-4, equal_nan=False)


@pytest.mark.parametrize("seed", range(3))
def test_each_sequence_has_its_own_weight_in_the_value_and_the_gradient(seed):
    rng = np.random.default_rng(seed)
    scores, transitions = 3 * rng.normal(size=(2, 7, TAGS)), rng.normal(size=(TAGS + 1, TAGS + 1))
    segments = np.array([[1, 1, 1, 1, 2, 3, 3], [1, 1, 2, 2, 2, 0, 0]])
    tags = np.where(segments > 0, rng.integers(0, TAGS, segments.shape), -1)
    tags[0, 1] = tags[1, 2] = -1
    by_sequence = {(0, 1): 2.5, (0, 2): 0.3, (0, 3): 0.0, (1, 1): 1.0, (1, 2): 4.0}
    weights = np.array([[[by_sequence.get((r, s), 0)] for s in segments[r]] for r in range(2)])

    def expected(scores, transitions):
        total = 0
        for (row, segment), weight in by_sequence.items():
            at = np.flatnonzero((segments[row] == segment) & (tags[row] >= 0))
            total += weight * by_brute_force(scores[row, at], transitions, tags[row, at])
        return total

    ours = likelihood(scores, transitions, tags, segments, weights)
    theirs = jax.jit(jax.value_and_grad(expected, (0, 1)))(scores, transitions)
    for pair in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(*pair, atol=2e-4, equal_nan=False)


@given(st.integers(1, 5), st.integers(0, 10_000))
def test_the_best_valid_path_and_the_marginals(words, seed):
    rng = np.random.default_rng(seed)
    scores, transitions = (
        rng.normal(size=(words, TAGS)),
        2 * rng.normal(size=(TAGS + 1, TAGS + 1)),
    )
    paths = every_path(scores, transitions)
    valid = [path for path in paths if (0, 2) not in pairwise([0, *path])]
    assert tuple(Viterbi(transitions).best_valid_path(scores)) == max(valid, key=paths.get)
    expected = [
        [logsumexp([s for path, s in paths.items() if path[word] == tag]) for tag in range(TAGS)]
        for word in range(words)
    ]
    np.testing.assert_allclose(
        Viterbi(transitions).log_marginals(scores),
        expected - logsumexp(list(paths.values())),
        atol=1e-9,
    )
