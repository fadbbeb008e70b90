import jax
import numpy as np
import optax
import pytest

from icsl_jax.config.settings import make_settings
from icsl_jax.model.joint import param_shapes
from icsl_jax.model.spec import Architecture
from icsl_jax.training.optimizer import default_optimizer, default_schedule, from_table, tabulate
from tests import tiny
from tests.networks import model_of

MODEL = model_of(Architecture(**tiny.SIZES))


def schedule(steps, **keys):
    config = make_settings({"train": keys | {"learning_rate": 1}})
    return tabulate(default_schedule(config, steps), steps)[:steps].tolist()


def adamw(rate, **keys):
    return default_optimizer(lambda _: rate, MODEL.spec, make_settings({"train": keys}))


def test_the_rate_rises_and_falls_in_straight_lines():
    assert schedule(700) == pytest.approx(np.interp(range(1, 701), [0, 70, 700], [0, 1, 0]))


def test_a_warm_up_of_no_steps_starts_at_the_full_rate():
    assert schedule(1) == [1]
    assert schedule(3, warmup_ratio=0) == [1, 0.5, 0]


def test_cosine_and_constant_follow_the_same_warm_up():
    rising, falling = np.arange(1, 11) / 10, (1 + np.cos(np.pi * np.arange(1, 91) / 90)) / 2
    assert schedule(100, schedule="cosine") == pytest.approx([*rising, *falling])
    assert schedule(100, schedule="constant") == pytest.approx([*rising, *[1] * 90])
    assert schedule(1, schedule="cosine") == [1]


def test_the_table_is_the_schedule_at_any_count_of_a_long_run():
    real = optax.linear_schedule(1.0, 0.0, 200_000)
    looked_up = from_table(tabulate(real, 200_000).astype(np.float32))
    for count in (-5, 0, 65_536, 199_999):
        assert looked_up(count) == pytest.approx(float(real(count)), abs=1e-6)


def test_decay_skips_every_bias_and_norm_and_heads_take_their_own_rate():
    shapes = param_shapes(MODEL)
    params = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    optimizer = adamw(1.0, head_rate_factor=20, weight_decay=0.5)
    updates, _ = jax.jit(
        lambda p: optimizer.update(optax.tree.zeros_like(p), optimizer.init(p), p)
    )(params)
    for name, update in updates.items():
        expected = 0 if update.ndim == 1 else -10 if "head" in name else -0.5
        np.testing.assert_array_equal(update, expected, err_msg=name)
    assert sum(len(shape) == 1 for shape in shapes.values()) == 2 + 2 * 8 + 3


@pytest.mark.parametrize("corrected", [True, False])
def test_adam_follows_its_formula(corrected):
    params = {"encoder.x.kernel": np.zeros(4, np.float32)}
    optimizer = adamw(0.1, weight_decay=0, adam_epsilon=1e-6, adam_bias_correction=corrected)
    state, mean, square = optimizer.init(params), 0, 0
    for step, gradient in enumerate(
        np.random.default_rng(0).standard_normal((3, 4), np.float32), 1
    ):
        updates, state = optimizer.update({"encoder.x.kernel": gradient}, state, params)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        first, second = (1 - 0.9**step, 1 - 0.999**step) if corrected else (1, 1)
        np.testing.assert_allclose(
            updates["encoder.x.kernel"],
            -0.1 * mean / first / (np.sqrt(square / second) + 1e-6),
            rtol=1e-4,
        )
