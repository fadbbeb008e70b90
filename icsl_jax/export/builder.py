"""An ONNX graph under construction, and the layers that hold its weights."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from icsl_jax import __version__

OPSET, IR_VERSION = 17, 8


class Builder:
    """In float32 and standard operators.

    A value is its name in the graph. Arrays and numbers given to `op` become constants.
    """

    def __init__(self, params: Mapping[str, np.ndarray]) -> None:
        self._params, self.unused = params, set(params)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names = (f"v{number}" for number in itertools.count())

    def op(self, kind: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = output or next(self._names)
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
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
        return self.op("Gather", self.param(f"{name}.embedding"), ids)

    def dense(self, x: str, name: str) -> str:
        return self.dense_in_parts(x, name, 1)[0]

    def dense_of_means(self, means: str, values: str, name: str) -> str:
        """For weighted means of `values`, which cannot leave their range."""
        return self.dense(means, name)

    def dense_in_parts(self, x: str, name: str, parts: int) -> list[str]:
        """A product for each part of its outputs, which is faster than splitting them."""
        layers = self._parts(name, parts)
        return [self.op("Add", self.op("MatMul", x, kernel), bias) for kernel, bias in layers]

    def model(
        self, inputs: Iterable[ValueInfoProto], outputs: Iterable[ValueInfoProto]
    ) -> ModelProto:
        graph = helper.make_graph(self._nodes, "icsl_jax", [*inputs], [*outputs], self._constants)
        domains = sorted({node.domain for node in self._nodes})
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(each, 1 if each else OPSET) for each in domains],
            ir_version=IR_VERSION,
            producer_name="icsl-jax",
            producer_version=__version__,
        )

    def _parts(self, name: str, parts: int) -> Iterator[tuple[np.ndarray, ...]]:
        """A dense layer's kernel and bias for each."""
        both = (np.split(self.param(f"{name}.{each}"), parts, -1) for each in ("kernel", "bias"))
        return zip(*both, strict=True)

    def _constant(self, value: Any) -> str:
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self._constants.append(numpy_helper.from_array(array, next(self._names)))
        return self._constants[-1].name
