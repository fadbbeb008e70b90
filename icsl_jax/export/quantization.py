"""The encoder in 8 bits, with scales that are fixed when it is exported.

ONNX's dynamic quantizer has one scale for a whole batch, so an answer would depend on the other
texts in it. A scale for each token cannot be fused with the product, and is half as fast.
"""

from collections.abc import Mapping, Sequence
from itertools import cycle, groupby
from typing import Any

import numpy as np
import onnxruntime
from jaxtyping import Float, Int, Int8
from onnx import TensorProto, ValueInfoProto, helper

from icsl_jax.data import background
from icsl_jax.data.record import Utterance
from icsl_jax.export.builder import Builder
from icsl_jax.model.spec import ModelSpec

TokenIds = Int[np.ndarray, "texts tokens"]
Ranges = Mapping[str, Float[np.ndarray, "2 inputs"]]
"""For each dense layer, the least and the greatest value of each of its inputs."""
_KERNEL_LEVELS = 64
"""Not 127: without VNNI, x86 adds pairs of 8-bit products in 16 bits, which would overflow."""


class Int8Builder(Builder):
    """Its product is ONNX Runtime's own operator, which scales and adds the bias as it goes."""

    def __init__(self, params: Mapping[str, np.ndarray], ranges: Ranges) -> None:
        super().__init__(params)
        self._ranges = ranges

    def embed(self, ids: str, name: str) -> str:
        levels, steps = _quantized(self.param(f"{name}.embedding"), axis=1, levels=127)
        rounded = self.floats(self.op("Gather", levels, ids))
        return self.op("Mul", rounded, self.op("Gather", steps, ids))

    def dense_in_parts(self, x: str, name: str, parts: int) -> list[str]:
        if name not in self._ranges:
            return super().dense_in_parts(x, name, parts)
        # A few inputs are far larger than the rest, and would leave those hardly any levels. So
        # half of that difference goes into the kernel, as in SmoothQuant (Xiao et al. 2023).
        factors = np.abs(self._ranges[name]).max(0).clip(1e-6) ** -0.5
        scaled = self._ranges[name] * factors
        least = scaled.min(initial=0)
        step = np.float32(max(scaled.max(initial=0) - least, 1e-12) / 255)
        zero = np.uint8(round(-least / step))
        rounded = self.op("QuantizeLinear", self.op("Mul", x, factors), step, zero)

        def product(kernel: np.ndarray, bias: np.ndarray) -> str:
            levels, steps = _quantized(kernel / factors[:, None], axis=0, levels=_KERNEL_LEVELS)
            inputs = rounded, levels, step, steps[0], zero, "", bias
            return self.op("MatMulIntegerToFloat", *inputs, domain="com.microsoft")

        return [product(*part) for part in self._parts(name, parts)]


class Observer(Builder):
    """For a graph in float32 that gives the range of what each dense layer reads."""

    def __init__(self, params: Mapping[str, np.ndarray]) -> None:
        super().__init__(params)
        self._given: dict[str, np.ndarray] = {}
        self._layers: list[str] = []

    def dense_in_parts(self, x: str, name: str, parts: int) -> list[str]:
        self._observe(x, name)
        return super().dense_in_parts(x, name, parts)

    def dense_of_means(self, means: str, values: str, name: str) -> str:
        """Unrelated tokens cancel in a mean, so a real request's would be clipped."""
        self._observe(values, name)
        return super().dense_in_parts(means, name, 1)[0]

    def _observe(self, x: str, name: str) -> None:
        ends = (self.op(end, x, axes=[0, 1]) for end in ("ReduceMin", "ReduceMax"))
        self._layers.append(self.op("Concat", *ends, axis=1, output=name))

    def _constant(self, value: Any) -> str:
        """Weights become inputs. In the graph they would be copied, and might be over its 2 GiB."""
        if np.ndim(value) < 2:
            return super()._constant(value)
        self._given[name := next(self._names)] = np.ascontiguousarray(value)
        return name

    def ranges(self, inputs: Sequence[ValueInfoProto], texts: Sequence[TokenIds]) -> Ranges:
        def declared(name: str) -> ValueInfoProto:
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)

        graph = self.model([*inputs, *map(declared, self._given)], map(declared, self._layers))
        session = onnxruntime.InferenceSession(
            graph.SerializeToString(), providers=["CPUExecutionProvider"]
        )
        found = [
            session.run(None, self._given | {"ids": ids, "segments": np.ones_like(ids)})
            for ids in texts
        ]
        by_layer = (np.concatenate(each, axis=1)[0] for each in zip(*found, strict=True))
        return {
            name: np.stack([each.min(0), each.max(0)])
            for name, each in zip(self._layers, by_layer, strict=True)
        }


def calibration_texts(spec: ModelSpec) -> list[TokenIds]:
    """The tokens that the scales are set on. None is of the data, which is left for the checks.

    The built-in requests come alone and run together, with punctuation, which has large values.
    Random tokens stand for what they lack, such as other languages.
    """
    typed = [text + end for text, end in zip(background.unrelated(), cycle([*".?,!", ""]))]
    texts = [*typed, *(" ".join(typed[count : 2 * count]) for count in (2, 4, 8, 16, 32))]
    rows = [each.ids for text in texts for each in spec.aligner.align(Utterance(text)).windows]
    rng, vocabulary = np.random.default_rng(0), spec.network.architecture.vocab_size
    rows += [
        [row[0], *rng.integers(vocabulary, size=len(row))[2:], row[-1]] for row in rows if row[1:]
    ]
    return [np.array(list(alike), np.int32) for _, alike in groupby(sorted(rows, key=len), len)]


def _quantized(
    weights: Float[np.ndarray, "a b"], axis: int, levels: int
) -> tuple[Int8[np.ndarray, "a b"], Float[np.ndarray, "_ _"]]:
    steps = np.abs(weights).max(axis, keepdims=True).clip(1e-12) / np.float32(levels)
    return np.rint(weights / steps).astype(np.int8), steps
