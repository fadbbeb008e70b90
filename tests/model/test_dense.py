import re

import jax
import jax.numpy as jnp
import numpy as np

from icsl_jax.model.dense import Dense

X = np.random.default_rng(0).standard_normal((24, 40), np.float32)


def loss_and_gradients(bfloat16):
    layer = Dense(16, bfloat16)
    function = jax.value_and_grad(lambda params, x: jnp.sin(layer.apply(params, x)).sum(), (0, 1))
    return function, layer.init(jax.random.key(0), X)


def test_bfloat16_is_near_float32_and_gives_float32():
    rounded, exact = (
        jax.tree.leaves(function(params, X))
        for function, params in map(loss_and_gradients, (True, False))
    )
    for near, true in zip(rounded, exact, strict=True):
        assert near.dtype == np.float32
        assert 0 < np.abs(near - true).max() < 0.02 * np.abs(true).max()


def test_all_three_products_take_bfloat16():
    function, params = loss_and_gradients(True)
    products = re.findall(r"dot_general.*", jax.jit(function).lower(params, X).as_text())
    assert [product.count("xbf16>") for product in products] == [2, 2, 2]
