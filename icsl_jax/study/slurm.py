"""Running cells as a Slurm array, through submitit."""

import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import submitit

from icsl_jax.errors import UserError
from icsl_jax.study.design import Cell, Study

logger = logging.getLogger(__name__)
POLL_SECONDS, LONGEST_POLL_SECONDS = 0.5, 30
"""Slurm is asked less often as the study goes on, since every question loads its controller."""
# The trap keeps the shell, and so the job, alive while the run writes its checkpoint.
_NAMING_SIGNAL = (
    'trap : TERM; "$@"; s=$?; '
    '[ $s -le 128 ] || echo "error: its process was killed by SIG$(kill -l $s)." >&2; exit $s'
)
_ENDED = {
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL"),
    *("DEADLINE", "PREEMPTED"),
}
"""As `squeue` shows them. It shows a job that is to run again as completing, and then pending."""


def run_on_slurm(
    study: Study, cells: Sequence[Cell], commands: Sequence[list[str]], logs: Path
) -> Generator[tuple[Cell, Path, int | None]]:
    """Gives each cell as it ends, whether it finished or failed, with its log."""
    if not shutil.which("sbatch"):
        raise UserError(
            "Slurm's sbatch is not on the PATH. Leave out --slurm to run the cells here."
        )
    commands = [["sh", "-c", _NAMING_SIGNAL, "sh", *each] for each in commands]
    try:
        # Without -P, submitit's own process would import from the current folder.
        executor = submitit.SlurmExecutor(logs, python=shlex.join([sys.executable, "-P"]))
        executor.update_parameters(**_parameters(study))
        running = list(zip(cells, executor.map_array(subprocess.run, commands), strict=True))
    except (TypeError, ValueError, submitit.core.utils.FailedJobError) as error:
        raise UserError(f"Slurm did not take the study. Check its [slurm] table: {error}") from None
    with _cancelling([job.job_id for _, job in running]):
        logger.info("Submitted %d cells to Slurm.", len(cells))
        began = time.monotonic()
        while running:
            time.sleep(min(POLL_SECONDS + (time.monotonic() - began) / 20, LONGEST_POLL_SECONDS))
            states = _queue_states([job.job_id for _, job in running])
            ended = {job.job_id for _, job in running if _has_ended(job, states)}
            yield from ((c, job.paths.stderr, None) for c, job in running if job.job_id in ended)
            running = [(cell, job) for cell, job in running if job.job_id not in ended]


def _parameters(study: Study) -> dict[str, Any]:
    parameters: dict[str, Any] = {"job_name": study.name, "time": 240, **study.slurm}
    # submitit's own warning of the time limit is SIGUSR2, which would end a run with no checkpoint.
    warning = {"signal": f"TERM@{parameters.get('signal_delay_s', 90)}"}
    further = warning | dict(parameters.get("additional_parameters", {}))
    return parameters | {"additional_parameters": further}


def _queue_states(jobs: Sequence[str]) -> dict[str, str] | None:
    """Of those that Slurm still lists, or `None` if it does not answer."""
    command = ["squeue", "--noheader", "--all", "--array", "--states=all", "--format=%i %T"]
    command.append(f"--jobs={','.join(_arrays(jobs))}")
    # A user's own defaults could filter the jobs out.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        asked = subprocess.run(command, env=env, capture_output=True, text=True)
    except OSError:
        return None
    if asked.returncode:
        return {} if "Invalid job id" in asked.stderr else None  # It forgets a job after minutes.
    return dict(re.findall(r"^(\S+) (\S+)$", asked.stdout, re.MULTILINE))


def _has_ended(job: Any, states: Mapping[str, str] | None) -> bool:
    """To submitit a suspended job is done, and so is one that will run again but left a result."""
    if states is not None:
        return job.job_id not in states or states[job.job_id] in _ENDED
    state = job.state.partition(" ")[0]  # The accounting's, as in "CANCELLED by 0".
    return job.done() if state == "UNKNOWN" else state in _ENDED - {"PREEMPTED", "NODE_FAIL"}


def _arrays(jobs: Sequence[str]) -> set[str]:
    return {job.partition("_")[0] for job in jobs}


@contextmanager
def _cancelling(jobs: Sequence[str]) -> Iterator[None]:
    """Cancel the jobs unless the block reaches its end, even if this process is killed.

    A shell waits for a line from this process, and cancels them if the pipe closes without one.
    """
    command = ["sh", "-c", 'read -r line || scancel "$@"', "sh", *_arrays(jobs)]
    # In a session of its own, it outlives a signal to the study's whole process group.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watcher:
        yield
        watcher.communicate(b"ended\n")
