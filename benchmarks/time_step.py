"""Compile the step of configs/atis.py and time it alone, under this process's XLA_FLAGS.

python -m benchmarks.time_step DATA ENCODER OUT
"""

import json
import sys
import time
from itertools import islice
from pathlib import Path

import jax

from benchmarks import inputs
from icsl_jax.training import loop, parallel

WARM_UP_CALLS, TIMED_CALLS = 2, 8


def main(data: str, encoder: str, out: str) -> None:
    setup, state = inputs.prepare_atis(data, Path(encoder))
    state = parallel.replicate(setup.fns.stack(state))
    constants = parallel.replicate(loop.make_constants(setup))
    blocks = islice(inputs.usual_blocks(setup), WARM_UP_CALLS + TIMED_CALLS)
    calls = [loop.make_arguments(setup, block, constants) for block in blocks]

    began = time.perf_counter()
    compiled = parallel.compile_steps(setup.fns, state, *calls[0])
    figures = {"compile_seconds": time.perf_counter() - began}
    for some in (calls[:WARM_UP_CALLS], calls[WARM_UP_CALLS:]):
        began = time.perf_counter()
        for arguments in some:
            state, _ = compiled(state, *arguments)
        jax.block_until_ready(state)
        seconds = time.perf_counter() - began
        figures["ms_a_step"] = 1000 * seconds / (len(some) * setup.steps_per_call)
    Path(out).write_text(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
