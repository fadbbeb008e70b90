"""Measure and test on one GPU, offline, in groups of stages that each end within 9 minutes.

Figures are stored as they come. Without a GPU it rehearses on the CPU with a tiny encoder, and its
file says so.
"""

import argparse
import json
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NoReturn

import jax

from benchmarks import gpu_stages, inputs
from benchmarks.bench import Bench
from icsl_jax.storage import provenance
from icsl_jax.system import atomic, hardware

STAGES = {
    "command": (gpu_stages.command, 420),
    "tests": (gpu_stages.tests, 300),
    "step": (gpu_stages.step, 480),
    "options": (gpu_stages.options, 480),
    "study": (gpu_stages.study, 480),
}
"""Each with its limit in seconds."""
GROUPS = {"train": ["command", "tests"], "race": ["step"], "tune": ["options"], "sweep": ["study"]}
"""The most telling first."""
GROUP_SECONDS = 500
"""The rest of 9 minutes is for starting Python, the grace, and clearing up."""
GRACE_SECONDS = 5


class OverrunError(Exception):
    """No TimeoutError, which a stage would take for one part's, and go on."""


@contextmanager
def enforcing(deadline: float) -> Iterator[None]:
    """A stage stops its processes in time by itself. This stops what it does in this process."""

    def overrun(*_: object) -> NoReturn:
        raise OverrunError("It ran out of time.")

    signal.signal(signal.SIGALRM, overrun)
    signal.setitimer(signal.ITIMER_REAL, max(0, deadline - time.monotonic()) + GRACE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def run_stage(name: str, bench: Bench, results: dict[str, Any], group_end: float) -> bool:
    """Whether all of it worked."""
    (stage, limit), began = STAGES[name], time.monotonic()
    deadline = min(began + limit, group_end)
    figures: dict[str, Any] = {}
    results[name] = {
        "on_gpu": bench.on_gpu,
        "device": bench.device,
        "commit": provenance.commit(),
        "source": provenance.source(),
        "versions": provenance.versions(),
        "data": bench.options.data,
        "encoder": bench.options.encoder,
        "has_berts_tokenizer": bench.options.encoder == inputs.BERT
        or bool(inputs.bert_tokenizer()),
        "precision": bench.precision,
        "ended": False,
        "figures": figures,
    }

    def write() -> None:
        results[name]["seconds"] = round(time.monotonic() - began)
        atomic.write_json(bench.options.out, results)

    def store(part: str, found: dict[str, Any]) -> None:
        figures[part] = found
        write()
        print(f"{name}, {part}: {json.dumps(found)}", flush=True)

    write()  # An --out that cannot be written shows before any time is spent.
    try:
        with enforcing(deadline), closing(stage(bench, deadline)) as parts:
            for part, found in parts:
                store(part, found)
    except Exception as error:  # Minutes on a GPU are too rare to lose the other stages.
        traceback.print_exc()
        store("the stage", {"error": f"{type(error).__name__}: {error}"})
    results[name]["ended"] = True
    write()
    return not any("error" in found for found in figures.values())


def parse() -> tuple[argparse.Namespace, dict[str, Any]]:
    """The options, and the results that their file holds already."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    choices = f"the groups {', '.join(GROUPS)}, or the stages {', '.join(STAGES)}"
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {choices} (default: every group)"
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
    if unknown := [name for name in options.names if name not in GROUPS | STAGES]:
        parser.error(f"there is no {', '.join(unknown)}. Choose from {choices}")
    try:
        return options, dict(json.loads(options.out.read_bytes())) if options.out.exists() else {}
    except (OSError, TypeError, ValueError):
        parser.error(f"{options.out} holds something else. Give another --out")


def main() -> None:
    (options, results), failed = parse(), []
    group_end = time.monotonic() + GROUP_SECONDS
    # The stages' processes are in groups of their own, and would outlive this one.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    os.environ["HF_HUB_OFFLINE"] = "1"
    jax.config.update("jax_platforms", "cpu")  # The GPU is for the stages' processes.
    with tempfile.TemporaryDirectory() as scratch:
        options.data, options.windows, options.float32 = inputs.atis_or_demo(), 1, False
        with enforcing(group_end):
            bench = Bench(options, Path(scratch))
        if hardware.nvidia_gpus() and not bench.on_gpu:
            sys.exit(
                f"The JAX of {sys.executable} does not see the GPU. Give make another PYTHON, or "
                'run: pip install ".[cuda12]" (or ".[cuda13]").'
            )
        options.encoder = inputs.bert_or_random() if bench.on_gpu else "tiny"
        for chosen in options.names or GROUPS:
            stages = GROUPS.get(chosen, [chosen])
            failed += [name for name in stages if not run_stage(name, bench, results, group_end)]
            group_end = time.monotonic() + GROUP_SECONDS
    print(f"The results are in {options.out}.")
    if not bench.on_gpu:
        print("There is no GPU here, so this was a rehearsal on the CPU.")
    sys.exit(f"These stages had errors: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
