"""Measure and test on one GPU, offline, in stages. Each stores its figures as it gets them.

Without a GPU it rehearses on the CPU with a tiny encoder, and its file says so.
"""

import argparse
import json
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

import jax

from benchmarks import gpu_stages, inputs
from benchmarks.bench import Bench
from icsl_jax.storage import provenance
from icsl_jax.system import atomic, hardware

STAGES = {
    "command": (gpu_stages.command, 105),
    "tests": (gpu_stages.tests, 240),
    "step": (gpu_stages.step, 300),
    "options": (gpu_stages.options, 480),
    "study": (gpu_stages.study, 360),
}
"""Each with its limit in seconds."""


def run_stage(name: str, bench: Bench, results: dict[str, Any], out: Path) -> bool:
    """Whether all of it worked."""
    (stage, limit), began = STAGES[name], time.monotonic()
    figures: dict[str, Any] = {}
    results[name] = {
        "on_gpu": bench.on_gpu,
        "device": bench.device,
        "commit": provenance.commit(),
        "versions": provenance.versions(),
        "data": bench.options.data,
        "encoder": bench.options.encoder,
        "precision": bench.precision,
        "figures": figures,
    }

    def store(part: str, found: dict[str, Any]) -> None:
        figures[part], results[name]["seconds"] = found, round(time.monotonic() - began)
        atomic.write_json(out, results)
        print(f"{name}, {part}: {json.dumps(found)}", flush=True)

    try:
        for part, found in stage(bench, began + limit):
            store(part, found)
    except Exception as error:  # Minutes on a GPU are too rare to lose the other stages.
        traceback.print_exc()
        store("the stage", {"error": f"{type(error).__name__}: {error}"})
    return not any("error" in found for found in figures.values())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument(
        "stages", nargs="*", metavar="STAGE", help=f"any of {', '.join(STAGES)} (default: all)"
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("runs/gpu-check.json"),
        help="it keeps the figures of the stages that are not run",
    )
    parser.add_argument(
        "--peer-python", default=sys.executable, help="a Python with torch and transformers"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.stages if name not in STAGES]:
        parser.error(f"there is no stage {', '.join(unknown)}. Choose from {', '.join(STAGES)}")
    try:
        results = dict(json.loads(options.out.read_bytes())) if options.out.exists() else {}
    except (TypeError, ValueError):
        parser.error(f"{options.out} holds something else. Give another --out")
    os.environ["HF_HUB_OFFLINE"] = "1"
    jax.config.update("jax_platforms", "cpu")  # The GPU is for the stages' processes.
    with tempfile.TemporaryDirectory() as scratch:
        options.data, options.windows, options.float32 = inputs.atis_or_demo(), 1, False
        bench = Bench(options, Path(scratch))
        if hardware.nvidia_gpus() and not bench.on_gpu:
            sys.exit('JAX does not see the GPU. Run: pip install ".[cuda12]" (or ".[cuda13]").')
        options.encoder = inputs.bert_or_random() if bench.on_gpu else "tiny"
        chosen = options.stages or STAGES
        failed = [name for name in chosen if not run_stage(name, bench, results, options.out)]
    print(f"The results are in {options.out}.")
    if not bench.on_gpu:
        print("There is no GPU here, so this was a rehearsal on the CPU.")
    sys.exit(f"These stages had errors: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
