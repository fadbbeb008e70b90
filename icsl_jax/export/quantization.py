"""The encoder in 8 bits, with scales that are fixed when it is exported.

ONNX's dynamic quantizer has one scale for a whole batch, so an answer would depend on the other
texts in it. A scale for each token cannot be fused with the product, and is half as fast.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime
from jaxtyping import Float, Int, Int8
from onnx import TensorProto, ValueInfoProto, helper

from icsl_jax.export.builder import Builder
from icsl_jax.model.spec import NetworkSpec

Ranges = Mapping[str, Float[np.ndarray, "2 inputs"]]
"""For each dense layer, the least and the greatest value of each of its inputs."""
_RUNTIME = "com.microsoft"
_KERNEL_LEVELS = 64
"""Not 127: without VNNI, x86 adds pairs of 8-bit products in 16 bits, which would overflow."""
_LENGTHS, _TOKENS = (3, 6, 12, 24, 48), 960
"""Of the made-up texts, and how many tokens there are for each length."""


class Int8Builder(Builder):
    """It uses two of ONNX Runtime's own operators, which are faster than the standard ones."""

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
            return self.op("MatMulIntegerToFloat", *inputs, domain=_RUNTIME)

        return [product(*part) for part in self._parts(name, parts)]

    def attend(self, qkv: Sequence[str], mask: str, heads: int, depth: int) -> str:
        return self.op("MultiHeadAttention", *qkv, "", "", mask, num_heads=heads, domain=_RUNTIME)


class Observer(Builder):
    """For a graph in float32 that gives the range of what each dense layer reads."""

    def __init__(self, params: Mapping[str, np.ndarray]) -> None:
        super().__init__(params)
        self._given: dict[str, np.ndarray] = {}
        self._layers: list[str] = []

    def dense_in_parts(self, x: str, name: str, parts: int) -> list[str]:
        ends = (self.op(end, x, axes=[0, 1]) for end in ("ReduceMin", "ReduceMax"))
        self._layers.append(self.op("Concat", *ends, axis=1, output=name))
        return super().dense_in_parts(x, name, parts)

    def _constant(self, value: Any) -> str:
        """Weights become inputs. In the graph they would be copied, and might be over its 2 GiB."""
        if np.ndim(value) < 2:
            return super()._constant(value)
        self._given[name := next(self._names)] = np.ascontiguousarray(value)
        return name

    def ranges(self, inputs: Sequence[ValueInfoProto], spec: NetworkSpec) -> Ranges:
        def declared(name: str) -> ValueInfoProto:
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)

        graph = self.model([*inputs, *map(declared, self._given)], map(declared, self._layers))
        session = onnxruntime.InferenceSession(
            graph.SerializeToString(), providers=["CPUExecutionProvider"]
        )
        found = [
            session.run(None, self._given | {"ids": ids, "segments": np.ones_like(ids)})
            for ids in _made_up_texts(spec)
        ]
        by_layer = (np.concatenate(each, axis=1)[0] for each in zip(*found, strict=True))
        return {
            name: np.stack([each.min(0), each.max(0)])
            for name, each in zip(self._layers, by_layer, strict=True)
        }


def _made_up_texts(spec: NetworkSpec) -> Iterator[Int[np.ndarray, "rows width"]]:
    """Random tokens give as good ranges as train does, and leave all data for the checks."""
    rng, size, special = np.random.default_rng(0), spec.architecture, spec.special_ids
    for length in _LENGTHS:
        ids = rng.integers(size.vocab_size, size=(_TOKENS // length, length), dtype=np.int32)
        ids = ids[:, : size.max_position_embeddings]
        for place, token in (0, special.start), (-1, special.end):
            ids[:, place] = ids[:, place] if token is None else token
        yield ids


def _quantized(
    weights: Float[np.ndarray, "a b"], axis: int, levels: int
) -> tuple[Int8[np.ndarray, "a b"], Float[np.ndarray, "_ _"]]:
    steps = np.abs(weights).max(axis, keepdims=True).clip(1e-12) / np.float32(levels)
    return np.rint(weights / steps).astype(np.int8), steps
