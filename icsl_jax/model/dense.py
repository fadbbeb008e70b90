"""A dense layer, and a matrix product that can run in bfloat16 from float32 weights."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from icsl_jax.system.hardware import cpu_has_bfloat16

INITIAL_DEVIATION = 0.02
bert_init = nn.initializers.normal(INITIAL_DEVIATION)
_CPU_TAKES_LEFT_TRANSPOSED = jax.__version_info__ >= (0, 11)
"""JAX 0.10, the last for Python 3.11, does such a product in float32, at half the speed."""


class Dense(nn.Module):
    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "n inputs"]) -> Float[Array, "n outputs"]:
        kernel = self.param("kernel", bert_init, (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return product(x, kernel) + bias[None]


def product(x: Float[Array, "n i"], kernel: Float[Array, "i o"]) -> Float[Array, "n o"]:
    """In the type of `x`."""
    if x.dtype == jnp.bfloat16:
        return _bfloat16_product(x, kernel)
    # A GPU would otherwise round float32 to TensorFloat-32.
    return jnp.matmul(x, kernel, precision="highest")


def uses_bfloat16(precision: str) -> bool:
    """Resolve a precision setting. `auto` takes bfloat16 where the hardware multiplies in it."""
    if precision != "auto":
        return precision == "bfloat16"
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return cpu_has_bfloat16()
    generation = str(getattr(device, "compute_capability", "")).partition(".")[0]
    return device.platform == "tpu" or generation not in ("", "5", "6", "7")


# JAX's own derivative transposes, and XLA's CPU backend multiplies a transposed operand in float32.
@jax.custom_vjp
def _bfloat16_product(x: Float[Array, "n i"], kernel: Float[Array, "i o"]) -> Float[Array, "n o"]:
    return _forward(x, kernel)[0]


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    rounded = kernel.astype(x.dtype)
    return _contract(x, 1, rounded, 0, x.dtype), (x, rounded)


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, rounded = saved
    return _contract(gradient, 1, rounded, 1, x.dtype), _contract(x, 0, gradient, 0, jnp.float32)


def _contract(left: Array, left_axis: int, right: Array, right_axis: int, to: DTypeLike) -> Array:
    def dot(left: Array, axis: int, right: Array, **options: Any) -> Array:
        dimensions = (((axis,), (right_axis,)), ((), ()))
        return jax.lax.dot_general(left, right, dimensions, **options).astype(to)

    def on_cpu(left: Array, right: Array) -> Array:
        axis = left_axis
        if axis == 0 and not _CPU_TAKES_LEFT_TRANSPOSED:
            # In two halves, or XLA would fold the transposition back into the product.
            left, axis = jnp.concatenate([half.T for half in jnp.array_split(left, 2, 1)]), 1
        # Its bfloat16 kernels give only float32.
        return dot(left, axis, right, preferred_element_type=jnp.float32)

    return jax.lax.platform_dependent(
        left, right, cpu=on_cpu, default=lambda left, right: dot(left, left_axis, right)
    )


_bfloat16_product.defvjp(_forward, _backward)
