"""An ONNX graph under construction, with the layers whose weights may be 8-bit."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float, Int8
from onnx import NodeProto, TensorProto, helper, numpy_helper

_KERNEL_LEVELS = 64
"""Not 127: without VNNI, x86 adds pairs of 8-bit products in 16 bits, which would overflow."""


class Builder:
    """A value is its name in the graph. Arrays and numbers given to `op` become constants."""

    def __init__(self, params: Mapping[str, np.ndarray], int8: bool) -> None:
        self._params, self._int8 = params, int8
        self.unused = set(params)
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (f"v{number}" for number in itertools.count())

    def op(self, kind: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = output or next(self._names)
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def param(self, name: str) -> np.ndarray:
        self.unused.discard(name)
        return self._params[name]

    def floats(self, x: str) -> str:
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def norm(self, x: str, name: str, epsilon: float) -> str:
        weights = self.param(f"{name}.scale"), self.param(f"{name}.bias")
        return self.op("LayerNormalization", x, *weights, epsilon=epsilon)

    def embed(self, ids: str, name: str) -> str:
        table = self.param(f"{name}.embedding")
        if not self._int8:
            return self.op("Gather", table, ids)
        levels, steps = _quantized(table, axis=1, levels=127)
        return self.op(
            "Mul", self.floats(self.op("Gather", levels, ids)), self.op("Gather", steps, ids)
        )

    def dense(self, x: str, name: str) -> str:
        kernel, bias = self.param(f"{name}.kernel"), self.param(f"{name}.bias")
        if not (self._int8 and name.startswith("encoder.")):
            return self.op("Add", self.op("MatMul", x, kernel), bias)
        # Each piece has its own scale. ONNX's dynamic quantizer has one for the whole batch, which
        # would make an answer depend on the other texts in it.
        reach = self.op("Add", self.op("ReduceMax", self.op("Abs", x), axes=[-1]), 1e-12)
        zero = np.uint8(128)
        rounded = self.op("QuantizeLinear", self.op("Div", x, reach), 1 / 127, zero)
        levels, steps = _quantized(kernel, axis=0, levels=_KERNEL_LEVELS)
        product = self.floats(self.op("MatMulInteger", rounded, levels, zero))
        return self.op("Add", self.op("Mul", self.op("Mul", product, steps[0] / 127), reach), bias)

    def _constant(self, value: Any) -> str:
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, next(self._names)))
        return self.constants[-1].name


def _quantized(
    weights: Float[np.ndarray, "a b"], axis: int, levels: int
) -> tuple[Int8[np.ndarray, "a b"], Float[np.ndarray, "_ _"]]:
    steps = np.abs(weights).max(axis, keepdims=True).clip(1e-12) / np.float32(levels)
    return np.rint(weights / steps).astype(np.int8), steps
