"""Compile the real step and scoring for H100s, with no GPU. `make gpu-compile` runs this.

Counts are for one step of a call. Nothing is run or tuned,
so a real card may choose other kernels for its matrix products.
"""

import argparse
import json
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from benchmarks import h100, inputs
from benchmarks.launches import count_host_waits, count_launches, count_loops
from icsl_jax.config.keys import DataSettings
from icsl_jax.data.loading import load_splits
from icsl_jax.inference import jax_runner
from icsl_jax.inference.batching import ROW_WIDTH
from icsl_jax.model import compiling
from icsl_jax.training import loop, parallel

MOST_KERNELS, MOST_STATE_ARRAYS, MOST_CRF_KERNELS, MOST_OPTIMIZER_RATIO = 600, 60, 150, 1.25
METHODS = Path(__file__).parents[1] / "experiments/methods"
ONE, EIGHT = "one GPU", "eight GPUs, under pmap"
CRF, OPTIMIZER = "a CRF", "a method's optimiser"


class Case(NamedTuple):
    name: str
    keys: dict[str, Any]
    hosts: int = 1
    gpus: int = 1
    scores: bool = False


CASES = [
    Case(ONE, {}),
    Case(EIGHT, {}, gpus=8),
    Case(CRF, {"model.slot_head": "crf"}),
    Case(OPTIMIZER, {"method.path": str(METHODS / "layerwise_decay.py")}),
    Case("two hosts of eight", {}, hosts=2, gpus=8),
    Case("a method file, on eight", {"method.path": str(METHODS / "rdrop.py")}, gpus=8),
    Case("a loss that gathers, on eight", {"method.path": str(METHODS / "contrastive.py")}, gpus=8),
    Case("the deterministic step", {"train.deterministic": True}),
    Case("scoring, on eight", {}, gpus=8, scores=True),
]


class Lowered(NamedTuple):
    program: Any
    options: dict[str, Any]
    state_arrays: int
    steps: int = 1


def lower(case: Case, data: str, encoder: Path) -> Lowered:
    """What `icsl train --config atis` would compile on the case's GPUs."""
    keys = {"train.precision": "bfloat16"} | case.keys
    devices = h100.devices(case.hosts, case.gpus)
    with (
        patch.object(parallel, "on_accelerator", return_value=True),
        patch.multiple(jax, device_count=devices.__len__, local_device_count=devices.__len__),
    ):
        setup, state = inputs.prepare_atis(data, encoder, keys)
        block = next(inputs.usual_blocks(setup))
        batches, *rest = loop.make_arguments(setup, block, loop.make_constants(setup))

    def placed(tree: Any, *axes: str | None, shape: Any = np.shape) -> Any:
        sharding = NamedSharding(Mesh(np.array(devices), parallel.AXIS), PartitionSpec(*axes))

        def described(array: Any) -> jax.ShapeDtypeStruct:
            kind = jax.typeof(array)
            return jax.ShapeDtypeStruct(
                shape(array), kind.dtype, sharding=sharding, weak_type=kind.weak_type
            )

        return jax.tree.map(described, tree)

    if case.scores:
        batch = placed(batches, parallel.AXIS, shape=lambda _: (128 * len(devices), ROW_WIDTH))
        params = placed(setup.vocabulary.expand(state.params))
        program = jax.jit(jax_runner.forward, static_argnums=0).lower(setup.model, params, batch)
        return Lowered(program, compiling.options(), len(params))
    if case.hosts > 1:  # `shard_map` takes the devices and their microbatches on one axis.
        batches = jax.tree.map(lambda array: array[:, :, 0], batches)
    fns, state = setup.fns, placed(setup.fns.stack(state))
    batches = placed(batches, *((None, parallel.AXIS) if len(devices) > 1 else ()))
    program = parallel.parallelize(fns.as_compiled(), devices, case.hosts).lower(
        state, batches, *placed(rest)
    )
    return Lowered(
        program, parallel.compiler_options(fns), len(jax.tree.leaves(state)), block.capacity
    )


def measure(lowered: Lowered) -> dict[str, int]:
    compiled = lowered.program.compile(lowered.options or None)
    text, memory = compiled.as_text(), compiled.memory_analysis()
    launches = count_launches(text)
    # Not its start, whose type holds the operand too in some versions of XLA.
    reduced = re.findall(r"= (.*) all-reduce(?:-done)?\(", text)
    return {
        "kernels": round(launches.total() / lowered.steps),
        "loops": count_loops(text) - (lowered.steps > 1),
        "host_waits": count_host_waits(text),
        "state_arrays": lowered.state_arrays,
        "all_reduces": launches["all-reduce"] // lowered.steps,
        "reduced_bytes": sum(
            int(bits) // 8 * int(np.prod([int(size) for size in sizes.split(",") if size]))
            for bits, sizes in re.findall(r"f(16|32)\[([\d,]*)\]", " ".join(reduced))
        ),
        "peak_bytes": memory.argument_size_in_bytes
        + memory.output_size_in_bytes
        - memory.alias_size_in_bytes
        + memory.temp_size_in_bytes,
    }


def compile_all(cases: list[Case], data: str, size: str) -> dict[str, dict[str, int]]:
    print(f"\nThe {size} encoder on {data}, with JAX {jax.__version__}\n")
    titles = "kernels | loops | host's waits | state arrays | all-reduces | MB reduced | peak MB"
    print(f"| | {titles} |\n{'|---' * 8}|")
    # Two layers at least, so that there is something to stack.
    shape = inputs.SIZES[size]
    shape = replace(shape, num_hidden_layers=max(2, shape.num_hidden_layers))
    found = {}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as compilers:
        utterances = load_splits(DataSettings(name=data)).train
        encoder = inputs.write_encoder(Path(scratch, size), shape, utterances)
        running = {
            case.name: compilers.submit(measure, lower(case, data, encoder)) for case in cases
        }
        for name, future in running.items():
            found[name] = future.result()
            cells = [
                f"{value / 1e6:,.1f}" if key.endswith("bytes") else str(value)
                for key, value in found[name].items()
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return found


def broken_limits(found: dict[str, dict[str, int]]) -> list[str]:
    kernels = {name: found[name]["kernels"] for name in found}
    limits = {
        f"have at most {MOST_KERNELS} kernels": kernels[ONE] <= MOST_KERNELS,
        f"have at most {MOST_STATE_ARRAYS} arrays": found[ONE]["state_arrays"] <= MOST_STATE_ARRAYS,
        f"gain under {MOST_CRF_KERNELS} kernels, and no loop, from a CRF": (
            kernels[CRF] - kernels[ONE] < MOST_CRF_KERNELS and not found[CRF]["loops"]
        ),
        f"have at most {MOST_OPTIMIZER_RATIO} times the kernels with a method's optimiser": (
            kernels[OPTIMIZER] <= MOST_OPTIMIZER_RATIO * kernels[ONE]
        ),
        "never make the host wait": not any(each["host_waits"] for each in found.values()),
    }
    return [f"The step must {limit}." for limit, holds in limits.items() if not holds]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_compile", description=__doc__)
    parser.add_argument("--full", action="store_true", help="compile BERT-base on ATIS too")
    is_full = parser.parse_args().full
    jax.config.update("jax_platforms", "cpu")
    size, data = "tiny", "demo"
    found = compile_all(CASES, data, size)
    broken = broken_limits(found)
    if is_full:
        size, data = "base", inputs.atis_or_demo()
        found = compile_all(CASES[:4], data, size)
        broken += broken_limits(found)
    one = found[ONE] | {key: found[EIGHT][key] for key in ("all_reduces", "reduced_bytes")}
    print("", json.dumps({"encoder": size, "data": data, "jax": jax.__version__, **one}), sep="\n")
    sys.exit("\n".join(broken) or 0)


if __name__ == "__main__":
    main()
