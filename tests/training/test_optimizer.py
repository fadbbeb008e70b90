import numpy as np
import optax
import pytest

from icsl_jax.config.settings import TrainSettings
from icsl_jax.model.joint import JointModel, param_shapes
from icsl_jax.model.spec import Architecture
from icsl_jax.training.optimizer import Rates, adamw, initial_state, rates_at
from tests import tiny


def schedule(steps, **settings):
    return [
        rates_at(step, steps, TrainSettings(learning_rate=1.0, **settings)).encoder
        for step in range(1, steps + 1)
    ]


def test_the_rate_rises_and_falls_in_straight_lines():
    assert schedule(700) == pytest.approx(np.interp(range(1, 701), [0, 70, 700], [0, 1, 0]))


def test_a_warm_up_of_no_steps_starts_at_the_full_rate():
    assert schedule(1) == [1]
    assert schedule(3, warmup_ratio=0) == [1, 0.5, 0]


def test_decay_skips_every_bias_and_norm_and_heads_take_their_own_rate():
    shapes = param_shapes(JointModel(Architecture(**tiny.SIZES), 3, 5))
    params = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    updates, _ = adamw(Rates(1.0, 20.0, 0.5, 1e-8)).update(
        optax.tree.zeros_like(params), initial_state(params, True), params
    )
    for name, update in updates.items():
        expected = 0 if update.ndim == 1 else -10 if "head" in name else -0.5
        np.testing.assert_array_equal(update, expected, err_msg=name)
    assert sum(len(shape) == 1 for shape in shapes.values()) == 2 + 2 * 8 + 3


@pytest.mark.parametrize("corrected", [True, False])
def test_adam_follows_its_formula(corrected):
    params = {"encoder.x.kernel": np.zeros(4, np.float32)}
    state, mean, square = initial_state(params, corrected), 0, 0
    for step, gradient in enumerate(
        np.random.default_rng(0).standard_normal((3, 4), np.float32), 1
    ):
        updates, state = adamw(Rates(0.1, 0, 0, 1e-6)).update(
            {"encoder.x.kernel": gradient}, state, params
        )
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        first, second = (1 - 0.9**step, 1 - 0.999**step) if corrected else (1, 1)
        np.testing.assert_allclose(
            updates["encoder.x.kernel"],
            -0.1 * mean / first / (np.sqrt(square / second) + 1e-6),
            rtol=1e-4,
        )
