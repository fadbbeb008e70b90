"""A model for people to read: its parts, their shapes and their numbers of parameters."""

import math
import re
from collections import defaultdict

from icsl_jax.model.spec import FAMILIES, NetworkSpec, Shapes

_ORDER = (
    *("words", "positions", "types", "norm", "project", "relative", "relative_norm"),
    *("qkv", "attention_out", "attention_norm", "expand", "contract", "output_norm"),
)
"""Of the encoder's parts, as the data flows."""


def outline(spec: NetworkSpec, shapes: Shapes | None) -> str:
    """An export has no `shapes`."""
    size, labels = spec.architecture, spec.labels
    encoder = (
        f"{FAMILIES[size.family]} with {size.num_hidden_layers} layers, {size.hidden_size} wide"
    )
    system = {"bert": encoder, "frozen_blstm": f"a BLSTM over {encoder}"}.get(
        spec.system, spec.system
    )
    title = (
        f"Model: {system}; {len(labels.intents)} intents, {len(labels.slots)} slot types, "
        f"{spec.slot_head} slot head"
    )
    if shapes is None:
        return f"{title}; exported to ONNX"
    counts: dict[str, int] = defaultdict(int)
    largest: dict[str, tuple[int, ...]] = {}
    for name, shape in shapes.items():
        module = name.rpartition(".")[0] or name
        part = re.sub(r"^encoder\.layer_\d+", f"encoder.layer_0-{spec.num_layers - 1}", module)
        counts[part] += math.prod(shape)
        largest[part] = max(largest.get(part, ()), shape, key=math.prod)
    rows = [
        (part, " x ".join(map(str, largest[part])), f"{counts[part]:,}")
        for part in sorted(counts, key=_rank)
    ]
    rows = [("part", "shape", "parameters"), *rows, ("all", "", f"{sum(counts.values()):,}")]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (f"  {a:{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}" for a, b, c in rows)
    return "\n".join([title, *lines])


def _rank(part: str) -> tuple[bool, bool, int, str]:
    last = part.rpartition(".")[2]
    within = _ORDER.index(last) if last in _ORDER else len(_ORDER)
    return (
        not part.startswith("encoder."),
        not part.startswith(("pooler", "recurrent")),
        within,
        part,
    )
