"""The transformer and the built-in heads in standard ONNX operators, on packed rows."""

import math
from collections.abc import Mapping

import numpy as np
from onnx import ModelProto, TensorProto, helper

from icsl_jax import __version__
from icsl_jax.errors import UserError
from icsl_jax.export.builder import Builder
from icsl_jax.model.encoders import mpnet
from icsl_jax.model.spec import (
    COSINE_SCALE,
    FAMILIES,
    INTENT_VECTORS,
    TRANSITIONS,
    Architecture,
    NetworkSpec,
)

OPSET, IR_VERSION = 17, 8


def make_graph(
    spec: NetworkSpec, params: Mapping[str, np.ndarray], int8: bool, features: bool = False
) -> ModelProto:
    """With `features`, it also gives what a `Scope` reads."""
    if spec.system != "bert" or spec.slot_head not in ("softmax", "crf", "bigram"):
        raise _unsupported(f"the system {spec.system} with the slot head {spec.slot_head}")
    if spec.architecture.family not in ("bert", "mpnet"):
        raise _unsupported(f"the layers of {FAMILIES[spec.architecture.family]}")
    build = Builder(params, int8)
    layers = _encoder(build, spec.architecture)
    states = layers[-1]
    intents = _intent_head(build, _pooled(build, states, spec.pooling), spec.intent_head)
    build.op("Identity" if spec.labels.is_multi else "LogSoftmax", intents, output="intents")
    build.op("LogSoftmax", build.dense(states, "slot_head"), output="tags")
    # The decoder applies a CRF's transitions, which the export keeps in its description.
    if unused := sorted(build.unused - ({TRANSITIONS} if spec.has_transitions else set())):
        raise _unsupported(f"the tensors {', '.join(unused[:10])}")

    whole, real = TensorProto.INT32, TensorProto.FLOAT
    inputs = [("ids", "width"), ("segments", "width"), ("starts", "per_row")]
    outputs = [
        ("intents", "per_row", spec.num_intents),
        ("tags", "width", spec.num_tags),
    ]
    if features:
        total = _pooled(build, build.op("Sum", *layers[-spec.scope_layers :]), "mean")
        build.op("Div", total, float(spec.scope_layers), output="features")
        outputs.append(("features", "per_row", spec.architecture.hidden_size))
    graph = helper.make_graph(
        build.nodes,
        "icsl_jax",
        [helper.make_tensor_value_info(name, whole, ["rows", *rest]) for name, *rest in inputs],
        [helper.make_tensor_value_info(name, real, ["rows", *rest]) for name, *rest in outputs],  # type: ignore[arg-type,list-item]
        build.constants,
    )
    return helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="icsl-jax",
        producer_version=__version__,
    )


def _encoder(build: Builder, size: Architecture) -> list[str]:
    """Each layer's output."""
    op, epsilon = build.op, size.layer_norm_eps
    attention_mask = op("Equal", op("Unsqueeze", "segments", [2]), op("Unsqueeze", "segments", [1]))
    before = op(
        "ReduceSum", op("Trilu", build.floats(attention_mask), -1, upper=0), [2], keepdims=0
    )
    positions = op("Cast", before, to=TensorProto.INT32)
    mask = op("Unsqueeze", op("Where", attention_mask, 0.0, -1e30), [1])
    if size.family == "mpnet":
        mask = op("Add", mask, _distance_bias(build, before))

    x = op("Add", build.embed("ids", "encoder.words"), build.embed(positions, "encoder.positions"))
    if size.type_vocab_size:
        x = op("Add", x, build.param("encoder.types.embedding")[0])
    x = build.norm(x, "encoder.norm", epsilon)
    if size.embedding_size:
        x = build.dense(x, "encoder.project")
    layers = []
    for name in (f"encoder.layer_{i}" for i in range(size.num_hidden_layers)):
        attended = _attend(build, build.dense(x, f"{name}.qkv"), mask, size)
        x = op("Add", build.dense(attended, f"{name}.attention_out"), x)
        x = build.norm(x, f"{name}.attention_norm", epsilon)
        wide = _activate(build, build.dense(x, f"{name}.expand"), size.hidden_act)
        x = build.norm(
            op("Add", build.dense(wide, f"{name}.contract"), x), f"{name}.output_norm", epsilon
        )
        layers.append(x)
    return layers


def _distance_bias(build: Builder, positions: str) -> str:
    op, reach = build.op, mpnet.FARTHEST
    table = build.param("encoder.relative.embedding")[mpnet.buckets(np.arange(-reach, reach + 1))]
    distances = op("Sub", op("Unsqueeze", positions, [1]), op("Unsqueeze", positions, [2]))
    rows = op("Clip", op("Add", distances, float(reach)), 0.0, 2.0 * reach)
    bias = op("Gather", table, op("Cast", rows, to=TensorProto.INT32))
    return op("Transpose", bias, perm=[0, 3, 1, 2])


def _attend(build: Builder, qkv: str, mask: str, size: Architecture) -> str:
    op, heads = build.op, size.num_attention_heads
    depth = size.hidden_size // heads
    # A 0 in a shape keeps that axis as it is.
    by_head = op("Transpose", op("Reshape", qkv, [0, 0, 3, heads, depth]), perm=[2, 0, 3, 1, 4])
    query, key, value = (op("Gather", by_head, part) for part in range(3))
    scores = op("Mul", op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2])), depth**-0.5)
    attended = op("MatMul", op("Softmax", op("Add", scores, mask)), value)
    return op("Reshape", op("Transpose", attended, perm=[0, 2, 1, 3]), [0, 0, size.hidden_size])


def _activate(build: Builder, x: str, name: str) -> str:
    op = build.op
    if name == "relu":
        return op("Relu", x)
    if name in ("silu", "swish"):
        return op("Mul", x, op("Sigmoid", x))
    if name == "gelu":
        curve = op("Erf", op("Div", x, math.sqrt(2)))
    elif name not in ("gelu_new", "gelu_pytorch_tanh"):
        raise _unsupported(f"the activation {name}")
    else:
        cubic = op("Add", x, op("Mul", op("Pow", x, 3.0), 0.044715))
        curve = op("Tanh", op("Mul", cubic, math.sqrt(2 / math.pi)))
    return op("Mul", op("Mul", x, op("Add", curve, 1.0)), 0.5)


def _pooled(build: Builder, states: str, pooling: str) -> str:
    op = build.op
    starts = op("Cast", "starts", to=TensorProto.INT64)
    if pooling == "first":
        firsts = op("GatherND", states, op("Unsqueeze", starts, [2]), batch_dims=1)
        return op("Tanh", build.dense(firsts, "pooler"))
    if pooling != "mean":
        raise _unsupported(f"the pooling {pooling}")
    own = op("Unsqueeze", op("GatherElements", "segments", starts, axis=1), [2])
    members = build.floats(op("Equal", own, op("Unsqueeze", "segments", [1])))
    return op("Div", op("MatMul", members, states), op("ReduceSum", members, [2]))


def _intent_head(build: Builder, pooled: str, kind: str) -> str:
    if kind == "linear":
        return build.dense(pooled, "intent_head")
    if kind != "cosine":
        raise _unsupported(f"the intent head {kind}")
    op, directions = build.op, build.param(INTENT_VECTORS)
    kernel = COSINE_SCALE * directions / np.linalg.norm(directions, axis=0)
    return op("MatMul", op("Div", pooled, op("ReduceL2", pooled, axes=[-1])), kernel)


def _unsupported(what: str) -> UserError:
    return UserError(
        f"The ONNX writer has nothing for {what}, so its graph would be another model. Nothing "
        "was written. Use the model as it is, or `icsl distil` it into one that can be exported."
    )
