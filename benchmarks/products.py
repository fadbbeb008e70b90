"""The matrix-product bound: a step's dense products and nothing else, in JAX or in PyTorch.

python products.py LIBRARY ENCODER PIECES PRECISION LOG
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

Shapes = list[tuple[int, int, int]]


def in_jax(shapes: Shapes, precision: str) -> Callable[[], object]:
    from icsl_jax.cli.app import restart_with_tuned_malloc

    restart_with_tuned_malloc(is_training=True)
    import jax

    pairs = [
        (jax.numpy.ones((m, k), precision), jax.numpy.ones((k, n), precision)) for m, k, n in shapes
    ]
    multiply = jax.jit(
        lambda pairs: [jax.numpy.matmul(a, b, preferred_element_type="float32") for a, b in pairs]
    )
    return lambda: jax.block_until_ready(multiply(pairs))


def in_torch(shapes: Shapes, precision: str) -> Callable[[], object]:
    import torch

    kind = {
        "dtype": getattr(torch, precision),
        "device": "cuda" if torch.cuda.is_available() else "cpu",
    }
    triples = [
        [torch.ones(shape, **kind) for shape in ((m, k), (k, n), (m, n))] for m, k, n in shapes
    ]
    return lambda: [torch.mm(a, b, out=out) for a, b, out in triples][-1][0, 0].item()


def main(library: str, encoder: str, pieces: str, precision: str, log: str) -> None:
    size = json.loads((Path(encoder) / "config.json").read_text())
    hidden, wide, n = size["hidden_size"], size["intermediate_size"], int(pieces)
    dense = [(hidden, 3 * hidden), (hidden, hidden), (hidden, wide), (wide, hidden)]
    # Each dense layer has a forward product, and one for each of its two gradients.
    shapes = [shape for i, o in dense for shape in ((n, i, o), (n, o, i), (i, n, o))]
    one_layer = {"jax": in_jax, "torch": in_torch}[library](shapes, precision)
    with Path(log).open("w", buffering=1) as stream:
        while True:
            for _ in range(size["num_hidden_layers"]):
                one_layer()
            print(json.dumps({"pieces": n, "padded": n}), file=stream)


if __name__ == "__main__":
    main(*sys.argv[1:])
