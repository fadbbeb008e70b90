"""Measurements from inside a process, of whichever icsl_jax is on the path: today's or the first.

python probes.py PROBE LOG ARGUMENTS...    Each writes one JSON object to LOG.
"""

import json
import os
import sys
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from icsl_jax.cli import app

ASSUMED_STEP_SECONDS = 0.003
IS_FIRST_RELEASE = find_spec("icsl_jax.training.devices") is not None
DEVICES, COMPILE = (
    ("devices", "compile_step") if IS_FIRST_RELEASE else ("parallel", "compile_steps")
)


def host(arguments: list[str]) -> None:
    """`icsl train` as on a GPU, with a step that does nothing. The run's own log times it."""
    import jax.numpy as jnp

    if IS_FIRST_RELEASE:
        losses = import_module("icsl_jax.training.loss").Losses
        _devices().train_step = lambda _, __, state, *rest: (state, losses(*jnp.ones(2)))
    else:
        _devices().on_accelerator = lambda: True
        import_module("icsl_jax.training.step").train_step = lambda _, __, state, *rest: (
            state,
            {"intent": jnp.float32(1), "slot": jnp.float32(1)},
        )
    app.run(app.parse(arguments))


def epoch_end(arguments: list[str]) -> None:
    """The gaps between epochs, where a step is a sleep and dev's forward pass takes no time."""
    import jax

    # The last epoch is cut off, since the end of a run is no gap.
    gaps, last_end, steps, length = [], 0.0, 0, int(os.environ["STEPS_PER_EPOCH"])
    compile_step = getattr(_devices(), COMPILE)

    def compile_timed(*given: Any) -> Any:
        compiled = compile_step(*given)

        def call(*inputs: Any) -> Any:
            nonlocal last_end, steps
            if steps and steps % length == 0:
                gaps.append(time.perf_counter() - last_end)
                if len(gaps) == 7:
                    _finish(first=gaps[0], later=median(gaps[1:]), mean=float(np.mean(gaps)))
            count = 1 if IS_FIRST_RELEASE else inputs[-1]
            outputs = jax.block_until_ready(compiled(*inputs))
            time.sleep(ASSUMED_STEP_SECONDS * count)
            last_end, steps = time.perf_counter(), steps + count
            return outputs

        return call

    def forward(model: Any, params: dict[str, Any], batch: Any) -> Any:
        # A slot on every third word of the vocabulary gives the decoder its usual work.
        jax.block_until_ready(params)
        ids, intents, tags = (
            np.asarray(batch.ids),
            *(len(params[f"{head}_head.bias"]) for head in ("intent", "slot")),
        )
        chosen = np.where(ids % 3 == 0, ids % (tags // 2) * 2 + 1, 0)
        scores = np.where(chosen[..., None] == np.arange(tags), np.float32(0), np.float32(-9))
        return np.full((*batch.starts.shape, intents), -3, np.float32), scores

    setattr(_devices(), COMPILE, compile_timed)
    import_module("icsl_jax.inference.jax_runner")._forward = forward
    host(arguments)


def compiling(arguments: list[str]) -> None:
    """Tracing, lowering and compiling the real step."""
    compile_step = getattr(_devices(), COMPILE)

    def compile_timed(*given: Any) -> None:
        began = time.perf_counter()
        compile_step(*given)
        _finish(seconds=time.perf_counter() - began)

    setattr(_devices(), COMPILE, compile_timed)
    app.run(app.parse(arguments))


def decoding(_: list[str]) -> None:
    """Seconds for 15 words. Random scores are the hard case: their likeliest tags are not valid."""
    module, chance, found = (
        import_module("icsl_jax.inference.decoding"),
        np.random.default_rng(0),
        {},
    )
    read = (module.Reading if IS_FIRST_RELEASE else module.LogProbs).of
    for types in (50, 500, 1000):
        tags = 2 * types + 1
        crf = chance.normal(size=(tags + 1, tags + 1)).astype(np.float32)
        crf = crf if IS_FIRST_RELEASE else module.Viterbi(crf)
        for name, transitions in (("softmax", None), ("CRF", crf)):
            times = []
            for scores in chance.normal(-8, 2, (9, 15, tags)).astype(np.float32):
                began = time.perf_counter()
                read([], np.zeros(1), scores, transitions)
                times.append(time.perf_counter() - began)
            found[f"{types} slot types, {name}"] = median(times)
    _finish(**found)


def _devices() -> Any:
    return import_module(f"icsl_jax.training.{DEVICES}")


def _finish(**found: float) -> None:
    Path(sys.argv[2]).write_text(json.dumps(found))
    os._exit(0)


if __name__ == "__main__":
    app.restart_with_tuned_malloc(True)
    probe = {each.__name__: each for each in (host, epoch_end, compiling, decoding)}[sys.argv[1]]
    probe(sys.argv[3:])
