import jax
import jax.numpy as jnp
import numpy as np
import pytest

from icsl_jax.model.dropout import dropout

SHAPE = (440, 768)


def dropped(seed, rate=0.1):
    return np.asarray(dropout(jnp.ones(SHAPE), rate, jax.random.bits(jax.random.key(seed))))


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
def test_the_rate_is_met_and_the_mean_kept(rate):
    output = dropped(0, rate)
    assert (output == 0).mean() == pytest.approx(rate, abs=4 * np.sqrt(rate / output.size))
    assert output.mean() == pytest.approx(1, abs=0.01)


def test_decisions_are_as_independent_as_coin_tosses():
    masks = np.array([(dropped(seed) == 0).ravel() for seed in range(12)])
    shifted = [np.roll(masks[0], lag) for lag in (1, 2, 3, 16, 64, 768, 1024)]
    correlations = np.corrcoef([*masks, *shifted]) - np.eye(len(masks) + len(shifted))
    assert np.abs(correlations).max() < 5 / np.sqrt(masks[0].size)
    for axis in (0, 1):
        counts = masks.reshape(-1, *SHAPE).sum(axis=axis + 1)
        assert counts.var() == pytest.approx(SHAPE[axis] * 0.1 * 0.9, rel=0.1)
