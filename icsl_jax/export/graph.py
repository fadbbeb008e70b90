"""The transformer and the built-in heads as an ONNX graph, on packed rows."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from onnx import ModelProto, TensorProto, helper

from icsl_jax.errors import UserError
from icsl_jax.export.builder import Builder
from icsl_jax.export.quantization import Int8Builder, Observer, TokenIds
from icsl_jax.model.encoders import mpnet
from icsl_jax.model.spec import (
    FAMILIES,
    INTENT_OFFSETS,
    INTENT_VECTORS,
    SENTENCE_NORM_EPSILON,
    SIZE_LAYER,
    TRANSITIONS,
    Architecture,
    NetworkSpec,
)

INPUTS = [
    helper.make_tensor_value_info(name, TensorProto.INT32, ["rows", across])
    for name, across in (("ids", "width"), ("segments", "width"), ("starts", "per_row"))
]


def make_graph(
    spec: NetworkSpec,
    params: Mapping[str, np.ndarray],
    calibration: Sequence[TokenIds] = (),
    features: bool = False,
) -> ModelProto:
    """It is 8-bit if it has texts for `calibration`. `features` adds what a `Scope` reads."""
    if spec.system != "bert" or spec.slot_head not in ("softmax", "crf", "bigram"):
        raise _unsupported(f"the system {spec.system} with the slot head {spec.slot_head}")
    if spec.architecture.family not in ("bert", "mpnet"):
        raise _unsupported(f"the layers of {FAMILIES[spec.architecture.family]}")
    build = Builder(params)
    if calibration:
        _encoder(observer := Observer(params), spec.architecture)
        build = Int8Builder(params, observer.ranges(INPUTS[:2], calibration))
    layers = _encoder(build, spec.architecture)
    states = layers[-1]
    intents = _intent_head(build, states, spec)
    build.op("Identity" if spec.labels.is_multi else "LogSoftmax", intents, output="intents")
    build.op("LogSoftmax", build.dense(states, "slot_head"), output="tags")
    # The decoder applies a CRF's transitions, which the export keeps in its description.
    if unused := sorted(build.unused - ({TRANSITIONS} if spec.has_transitions else set())):
        raise _unsupported(f"the tensors {', '.join(unused[:10])}")

    outputs = {"intents": ("per_row", spec.num_intents), "tags": ("width", spec.num_tags)}
    if features:
        top = build.op("Sum", *layers[-spec.scope_layers :])
        total = _by_mode(build, top, spec.sentence.modes[0], spec.sentence.skipped)
        build.op("Div", total, float(spec.scope_layers), output="features")
        outputs["features"] = "per_row", spec.architecture.hidden_size
    real = partial(helper.make_tensor_value_info, elem_type=TensorProto.FLOAT)
    return build.model(
        INPUTS, (real(name, shape=["rows", *rest]) for name, rest in outputs.items())
    )


def _encoder(build: Builder, size: Architecture) -> list[str]:
    """Each layer's output."""
    op, epsilon = build.op, size.layer_norm_eps
    attention_mask = op("Equal", op("Unsqueeze", "segments", [2]), op("Unsqueeze", "segments", [1]))
    is_before = op("Trilu", build.floats(attention_mask), -1, upper=0)
    before = op("ReduceSum", is_before, [2], keepdims=0)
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
        qkv = build.dense_in_parts(x, f"{name}.qkv", 3)
        attended = _attend(build, qkv, mask, size)
        # ONNX Runtime would fuse an Add with the norm, into a kernel that is several times slower.
        x = op("Sum", build.dense_of_means(attended, qkv[2], f"{name}.attention_out"), x)
        x = build.norm(x, f"{name}.attention_norm", epsilon)
        wide = _activate(build, build.dense(x, f"{name}.expand"), size.hidden_act)
        x = op("Sum", build.dense(wide, f"{name}.contract"), x)
        x = build.norm(x, f"{name}.output_norm", epsilon)
        layers.append(x)
    return layers


def _distance_bias(build: Builder, positions: str) -> str:
    op, limit = build.op, mpnet.FARTHEST
    table = build.param("encoder.relative.embedding")[mpnet.buckets(np.arange(-limit, limit + 1))]
    distances = op("Sub", op("Unsqueeze", positions, [1]), op("Unsqueeze", positions, [2]))
    rows = op("Clip", op("Add", distances, float(limit)), 0.0, 2.0 * limit)
    bias = op("Gather", table, op("Cast", rows, to=TensorProto.INT32))
    return op("Transpose", bias, perm=[0, 3, 1, 2])


def _attend(build: Builder, qkv: Sequence[str], mask: str, size: Architecture) -> str:
    op, heads = build.op, size.num_attention_heads
    depth, orders = size.hidden_size // heads, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    # A 0 in a shape keeps that axis as it is.
    query, key, value = (
        op("Transpose", op("Reshape", x, [0, 0, heads, depth]), perm=order)
        for x, order in zip(qkv, orders, strict=True)
    )
    scores = op("Mul", op("MatMul", query, key), depth**-0.5)
    attended = op("MatMul", op("Softmax", op("Add", scores, mask)), value)
    return op("Reshape", op("Transpose", attended, perm=[0, 2, 1, 3]), [0, 0, size.hidden_size])


def _activate(build: Builder, x: str, name: str) -> str:
    op = build.op
    if name == "relu":
        return op("Relu", x)
    if name == "tanh":
        return op("Tanh", x)
    if name in ("silu", "swish"):
        return op("Mul", x, op("Sigmoid", x))
    if name == "gelu":
        curve = op("Erf", op("Div", x, math.sqrt(2)))
    elif name in ("gelu_new", "gelu_pytorch_tanh"):
        cubic = op("Add", x, op("Mul", op("Pow", x, 3.0), 0.044715))
        curve = op("Tanh", op("Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        raise _unsupported(f"the activation {name}")
    return op("Mul", op("Mul", x, op("Add", curve, 1.0)), 0.5)


def _pooled(build: Builder, states: str, spec: NetworkSpec) -> str:
    op = build.op
    if spec.pooling == "first":
        return op("Tanh", build.dense(_by_mode(build, states, "cls"), "pooler"))
    if spec.pooling not in ("mean", "sentence"):
        raise _unsupported(f"the pooling {spec.pooling}")
    modes, steps, skipped = spec.sentence.modes, spec.sentence.steps, spec.sentence.skipped
    x = op("Concat", *(_by_mode(build, states, mode, skipped) for mode in modes), axis=-1)
    for number, (kind, _) in enumerate(steps):
        if kind == "dense":
            x = build.dense(x, f"pooler.step_{number}")
        elif kind == "layer_norm":
            x = build.norm(x, f"pooler.step_{number}", SENTENCE_NORM_EPSILON)
        elif kind == "normalize":
            x = op("Div", x, op("ReduceL2", x, axes=[-1]))
        else:
            x = _activate(build, x, kind)
    return x


def _is_member(build: Builder) -> str:
    """For each utterance of a row, whether each token is its own."""
    op = build.op
    starts = op("Cast", "starts", to=TensorProto.INT64)
    own = op("Unsqueeze", op("GatherElements", "segments", starts, axis=1), [2])
    return op("Equal", own, op("Unsqueeze", "segments", [1]))


def _by_mode(build: Builder, states: str, mode: str, skipped: int = 0) -> str:
    op = build.op
    if mode == "cls":
        starts = op("Cast", "starts", to=TensorProto.INT64)
        starts = op("Add", starts, skipped) if skipped else starts
        return op("GatherND", states, op("Unsqueeze", starts, [2]), batch_dims=1)
    is_member = _is_member(build)
    if skipped or mode in ("weightedmean", "lasttoken"):
        places = op("Mul", ones := build.floats(is_member), op("CumSum", ones, 2))
        is_member = op("Greater", places, float(skipped))
    if mode == "max":
        each = op("Where", op("Unsqueeze", is_member, [3]), op("Unsqueeze", states, [1]), -1e30)
        return op("ReduceMax", each, axes=[2], keepdims=0)
    weights = build.floats(is_member)
    if mode == "weightedmean":
        weights = op("Mul", weights, places)
    elif mode == "lasttoken":
        weights = build.floats(op("Equal", places, op("ReduceSum", ones, [2])))
    total = op("ReduceSum", weights, [2])
    divisor = op("Sqrt", total) if mode == "mean_sqrt_len_tokens" else total
    return op("Div", op("MatMul", weights, states), divisor)


def _intent_head(build: Builder, states: str, spec: NetworkSpec) -> str:
    op, kind, pooled = build.op, spec.intent_head, _pooled(build, states, spec)
    if kind == "linear":
        return build.dense(pooled, "intent_head")
    if kind not in ("cosine", "token_cosine"):
        raise _unsupported(f"the intent head {kind}")
    directions = build.param(INTENT_VECTORS)
    cosine_scale, token_scale, sharpness, threshold, damping = spec.scales

    def cosines(x: str, scale: float) -> str:
        kernel = scale * directions / np.linalg.norm(directions, axis=0)
        return op("MatMul", op("Div", x, op("ReduceL2", x, axes=[-1])), kernel)

    if kind == "cosine":
        return cosines(pooled, cosine_scale)
    weights = op("Exp", cosines(states, sharpness))
    nearest = op("Log", op("MatMul", build.floats(_is_member(build)), weights))
    offsets = build.param(INTENT_OFFSETS) - np.float32(token_scale * threshold)
    logits = op("Add", op("Mul", nearest, token_scale / sharpness), offsets)
    if not spec.labels.set_sizes:
        return logits
    return op("Concat", logits, build.dense(op("Mul", pooled, damping), SIZE_LAYER), axis=-1)


def _unsupported(what: str) -> UserError:
    return UserError(
        f"The ONNX writer has nothing for {what}, so its graph would be another model. Nothing "
        "was written. Use the model as it is, or `icsl distil` it into one that can be exported."
    )
