"""The stages of gpu_check.py. Each yields its parts' figures, or their errors, until a deadline."""

import json
import re
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from safetensors.numpy import save_file

from benchmarks import inputs, phases
from benchmarks.bench import HERE, Bench
from benchmarks.sections import NEVER, one_long_epoch, turns_of
from benchmarks.turns import Contender, run_alone, started
from icsl_jax.system import hardware

Figures = dict[str, Any]
Parts = Generator[tuple[str, Figures], None, None]
"""A part that comes again replaces its earlier figures."""
OPTIONS = (
    "",
    "--xla_gpu_enable_command_buffer=+WHILE",
    "--xla_gpu_command_buffer_scheduling_mode=CONCURRENT",
    "--xla_gpu_enable_triton_gemm=false",
    "--xla_gpu_autotune_level=0",
    "--xla_gpu_experimental_enable_fusion_autotuner=false",
)
EAGER = "PyTorch, eager"
COLD_SECONDS = 300
_SECONDS_FOR_TURNS = 150
_ABLATION = """
config = "atis"
seeds = [0, 1, 2]

[variants]
"lower rate" = { train.learning_rate = 4e-5 }
"slower heads" = { train.head_rate_factor = 1.0 }
"equal weights" = { train.slot_loss_weight = 1.0 }

[settings]
"""


def command(bench: Bench, deadline: float) -> Parts:
    """The README's command, with an empty compilation cache and then with a full one."""
    shutil.rmtree(bench.cache, ignore_errors=True)
    cold = _train(bench, min(deadline, time.monotonic() + COLD_SECONDS))
    yield "cold", cold
    yield "partly warm" if "error" in cold else "warm", _train(bench, deadline)


def _keys(bench: Bench) -> dict[str, Any]:
    """Where it differs from configs/atis.py."""
    keys = {"data.name": bench.options.data, "model.encoder": str(bench.encoder())}
    return keys if bench.on_gpu else keys | {"train.max_steps": 4}


def _train(bench: Bench, deadline: float) -> Figures:
    flags = [f"--config.{key}={value}" for key, value in _keys(bench).items()]
    flags += ["--config", str(HERE.parent / "configs/atis.py")]
    (notes := bench.scratch / "phases.txt").unlink(missing_ok=True)
    main = [sys.executable, "-m", "benchmarks.phases", notes]
    run, began = bench.other(*main, "--workdir", "FOLDER", *flags), time.monotonic()
    found = _attempt(lambda: {"seconds": run_alone(run, deadline)})
    if "error" in found:
        by_phase, last = phases.read(notes, began, time.monotonic())
        steps = sum("pieces" in record for record in _whole_lines(run.log))
        found |= {"stopped_in": last, "steps": steps}
    else:
        train = json.loads(run.log.with_name("metrics.json").read_text())["train"]
        by_phase = train["seconds_by_phase"]
        by_phase[phases.OUTSIDE] = found["seconds"] - sum(by_phase.values())
        pace = round(1000 * train["seconds"] / train["steps"], 2)
        found |= {"steps": train["steps"], "ms_a_step": pace}
    return found | {"seconds": round(sum(by_phase.values()), 1), "by_phase": _rounded(by_phase)}


def _whole_lines(path: Path) -> list[Any]:
    """Of JSON Lines that a process is writing, or was killed at."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def tests(bench: Bench, deadline: float) -> Parts:
    """The GPU against the CPU. In a rehearsal, the CPU stands in for it."""
    pytest = [sys.executable, "-m", "pytest", HERE.parent / "tests/training/test_gpu.py"]
    flags = [f"--numprocesses={min(7, hardware.usable_cores() // 2)}", "-p", "benchmarks.outcomes"]
    (outcomes := bench.scratch / "outcomes.jsonl").unlink(missing_ok=True)
    flags += [f"--outcomes={outcomes}", f"--basetemp={bench.scratch / 'tests'}"]
    # Where it cannot even collect the tests, it says why on standard output.
    run = bench.other("sh", "-c", 'exec "$@" >&2', "sh", *pytest, *flags)
    run.env = {**run.env, "ICSL_REHEARSE_GPU": "" if bench.on_gpu else "1"}
    found: Figures = {"ended": False}
    seen = 0
    with started(run):
        while found == {"ended": False} and time.monotonic() < deadline:
            found = _attempt(lambda: {"ended": run.take_seconds(1)})
            for name, outcome in _whole_lines(outcomes)[seen:]:
                seen += 1
                yield name, outcome
    if not found.get("ended"):
        yield "pytest", {"error": found.get("error", "It ran out of time.")}


def step(bench: Bench, deadline: float) -> Parts:
    """Our step beside PyTorch's."""
    data, (warm_up, steps, turns) = one_long_epoch(bench, 32), turns_of(bench)
    runs = {"icsl_jax": bench.ours(data, bench.encoder(), checkpoint_every=NEVER)}
    # A peer fails if it sees no GPU, so that a CPU's speed is never taken for a GPU's.
    flags = ["--needs-gpu"] if bench.on_gpu else []
    runs[EAGER] = bench.tuned_peer(data, *flags)
    runs["PyTorch, torch.compile"] = bench.tuned_peer(data, *flags, "--compile")
    batches = bench.scratch / "batches.safetensors"
    save_file(inputs.packed_batches(bench.options.data, bench.encoder()), batches)
    graph = [bench.options.peer_python, HERE / "graph_peer.py", bench.encoder(), batches, "LOG"]
    flags += ["--bfloat16"] if bench.bfloat16 else []
    runs["PyTorch, CUDA graph"] = bench.other(*graph, *flags)
    runs["PyTorch, torch.compile in a CUDA graph"] = bench.other(*graph, *flags, "--compile")
    errors: dict[str, Figures] = {}

    def take_turn(name: str, count: int, timed: bool) -> None:
        end = deadline if timed else deadline - _SECONDS_FOR_TURNS
        if name not in errors:
            found = _attempt(lambda: {"seconds": runs[name].take_steps(count, timed, end)})
            errors.update({name: found} if "error" in found else {})

    # The processes end first, since the threads wait for them.
    with ThreadPoolExecutor(len(runs)) as threads, started(*runs.values()):
        # They compile side by side, which is not timed.
        list(threads.map(lambda name: take_turn(name, warm_up, False), runs))
        for _ in range(turns):
            for name, run in runs.items():
                take_turn(name, steps, True)
                yield name, _speed(run, runs[EAGER]) | errors.get(name, {})
    # Its last turn came before that of the peer which it is divided by.
    yield "icsl_jax", _speed(runs["icsl_jax"], runs[EAGER]) | errors.get("icsl_jax", {})


def _speed(run: Contender, eager: Contender) -> Figures:
    if not run.steps:
        return {}
    return {
        "steps": run.steps,
        "pieces_per_second": round(run.speed),
        "ms_a_step": round(1000 * run.seconds / run.steps, 2),
        "times_eager": round(run.speed / eager.speed, 2) if eager.steps else None,
    }


def options(bench: Bench, deadline: float) -> Parts:
    """XLA's options, one at a time. Each has a process, since XLA remembers what it has tuned."""

    def measure(option: str) -> Figures:
        program = [sys.executable, "-m", "benchmarks.time_step", bench.options.data]
        run = bench.other(*program, bench.encoder(), "LOG")
        run.env = {**run.env, "XLA_FLAGS": option, "JAX_ENABLE_COMPILATION_CACHE": "false"}
        run_alone(run, deadline)
        return _rounded(json.loads(run.log.read_text()))

    for option in OPTIONS:
        yield option or "defaults", _attempt(partial(measure, option))


def study(bench: Bench, deadline: float) -> Parts:
    """An ablation of 12 cells, with a warm compilation cache."""
    settings = "".join(f"{key} = {json.dumps(value)}\n" for key, value in _keys(bench).items())
    yield "a lone run first", _train(bench, deadline)

    def measure(sharing: int) -> Figures:
        path, runs = bench.scratch / f"by-{sharing}.toml", bench.scratch / f"cells-{sharing}"
        path.write_text(_ABLATION + settings)
        icsl = [sys.executable, "-m", "icsl_jax", "study", path, "--workdir", runs]
        run = bench.other(*icsl, "--cells-per-device", sharing)
        found = _attempt(lambda: {"seconds": run_alone(run, deadline)})
        cells = list(runs.glob("*/*/metrics.json"))  # Those that ended, even if the study did not.
        found |= {"seconds": round(run.seconds, 1), "cells": len(cells)}
        found["by_phase"] = _mean_phases(cells)
        shutil.rmtree(runs, ignore_errors=True)
        return found

    for sharing in (1, 4):
        yield f"{sharing} to a device", measure(sharing)


def _mean_phases(metrics: list[Path]) -> Figures:
    total: Counter[str] = Counter()
    for path in metrics:
        total.update(json.loads(path.read_text())["train"]["seconds_by_phase"])
    return _rounded({phase: seconds / len(metrics) for phase, seconds in total.items()})


def _attempt(measure: Callable[[], Figures]) -> Figures:
    try:
        return measure()
    except (RuntimeError, TimeoutError) as error:
        print(error, file=sys.stderr)
        lines = str(error).strip().splitlines()
        causes = [line for line in lines if re.match(r"error:|[\w.]*(Error|Failed)\b", line)]
        return {"error": (causes or lines)[-1]}


def _rounded(figures: dict[str, float]) -> Figures:
    return {name: round(value, 2) for name, value in figures.items()}
