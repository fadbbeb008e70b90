"""Running a study's cells through submitit: one on each local GPU, or as a Slurm array."""

import logging
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import submitit

from icsl_jax.config.settings import flatten
from icsl_jax.errors import UserError
from icsl_jax.study.design import Cell, Study
from icsl_jax.system import hardware

logger = logging.getLogger(__name__)
POLL_SECONDS = 0.5
_A_YEAR_IN_MINUTES = 365 * 24 * 60


def run_cells(
    study: Study, cells: Sequence[Cell], on_slurm: bool, trust_code: bool = False
) -> dict[str, str]:
    """Run or resume the cells. Gives the reason for each that failed, by its name."""
    waiting, failures = list(cells), {}
    free = [] if on_slurm else _local_slots()
    running: list[tuple[Cell, Any, str | None]] = []
    try:
        if on_slurm and waiting:
            running = [
                (cell, job, None)
                for cell, job in zip(
                    waiting, _submit_array(study, waiting, trust_code), strict=True
                )
            ]
            logger.info("Submitted %d cells to Slurm.", len(waiting))
            waiting = []
        while waiting or running:
            while waiting and free:
                cell, gpu = waiting.pop(0), free.pop()
                executor = submitit.LocalExecutor(study.workdir / ".jobs")
                executor.update_parameters(timeout_min=_A_YEAR_IN_MINUTES)
                job = executor.submit(subprocess.run, _command(cell, gpu, trust_code))
                running.append((cell, job, gpu))
                logger.info("Started %s. Its progress is in %s", cell.name, job.paths.stderr)
            time.sleep(POLL_SECONDS)
            for cell, job, gpu in [entry for entry in running if entry[1].done()]:
                running.remove((cell, job, gpu))
                free.append(gpu)
                if cell.run.read_metrics() is None:
                    failures[cell.name] = _reason(job)
                    logger.warning("%s failed: %s", cell.name, failures[cell.name])
                else:
                    logger.info("Finished %s. %d left.", cell.name, len(waiting) + len(running))
    finally:
        for _, job, _ in running:
            job.cancel()
    return failures


def _local_slots() -> list[str | None]:
    """Each visible GPU, or one slot for the CPU."""
    gpus = hardware.nvidia_gpus()
    if gpus and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        gpus = [gpu for gpu in visible.split(",") if gpu]
    return [*reversed(gpus)] or [None]


def _submit_array(study: Study, cells: Sequence[Cell], trust_code: bool) -> list[Any]:
    if not shutil.which("sbatch"):
        raise UserError(
            "Slurm's sbatch is not on the PATH. Leave out --slurm to run the cells here."
        )
    try:
        executor = submitit.SlurmExecutor(study.workdir / ".jobs")
        executor.update_parameters(**{"job_name": study.name, "time": 240, **study.slurm})
        return list(
            executor.map_array(subprocess.run, [_command(cell, None, trust_code) for cell in cells])
        )
    except (ValueError, submitit.core.utils.FailedJobError) as error:
        raise UserError(f"Slurm did not take the study. Check its [slurm] table: {error}") from None


def _command(cell: Cell, gpu: str | None, trust_code: bool) -> list[str]:
    # Every key is spelt out, so that editing a config cannot change a cell that is waiting.
    flags = [f"--config.{key}={value}" for key, value in flatten(asdict(cell.settings)).items()]
    flags += ["--trust-code"] * trust_code
    command = [sys.executable, "-m", "icsl_jax", "train", f"--workdir={cell.run.path}", *flags]
    # submitit sets CUDA_VISIBLE_DEVICES in its own process, so the command sets it again.
    pinned = [] if gpu is None else ["env", f"CUDA_VISIBLE_DEVICES={gpu}"]
    return [*pinned, *command]


def _reason(job: Any) -> str:
    errors = [line for line in (job.stderr() or "").splitlines() if line.startswith("error: ")]
    cause = errors[0].removeprefix("error: ") if errors else "it ended early."
    return f"{cause} See {job.paths.stderr}"
