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
