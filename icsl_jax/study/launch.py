"""Running a study's cells, on this machine or on Slurm, and saying how each one ended."""

import json
import logging
import os
import selectors
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from pathlib import Path

from icsl_jax.config.settings import flatten
from icsl_jax.study.design import Cell, Study
from icsl_jax.system import hardware
from icsl_jax.system.write_errors import writing

logger = logging.getLogger(__name__)
Job = tuple[Cell, list[str], Path]
"""A cell, the arguments of its `icsl` command, and the file for what that prints."""
Ended = tuple[Cell, Path, int | None]
"""A cell that has finished or failed, its log, and the status of its process if that has ended."""
_SECONDS_TO_END, _SECONDS_TO_CHECKPOINT = 10, 25
_RUN_MODULE = (
    "import runpy, sys; from importlib import machinery, util; "
    "spec = machinery.PathFinder.find_spec('icsl_jax', [sys.argv.pop(1)]); "
    "sys.modules['icsl_jax'] = package = util.module_from_spec(spec); "
    "spec.loader.exec_module(package); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def python_command(module: str) -> list[str]:
    """Like `python -m`, with this very copy of the package and nothing from the current folder."""
    return [sys.executable, "-P", "-c", _RUN_MODULE, str(Path(__file__).parents[2]), module]


def run_cells(
    study: Study,
    cells: Sequence[Cell],
    is_finished: Callable[[Cell], bool],
    on_slurm: bool,
    trust_code: bool = False,
    cells_per_device: int = 1,
) -> dict[str, str]:
    """Run, resume or score the cells. Gives the reason for each that failed, by its name."""
    if not cells:
        return {}
    arguments, logs = [_arguments(cell, trust_code) for cell in cells], study.workdir / ".jobs"
    if on_slurm:
        # Importing submitit closes every logging handler that the caller's program has.
        from icsl_jax.study.slurm import run_on_slurm

        commands = [[*python_command("icsl_jax"), *each] for each in arguments]
        ended = run_on_slurm(study, cells, commands, logs)
    else:
        files = [logs / f"{cell.run.path.relative_to(study.workdir)}.log" for cell in cells]
        ended = run_locally(list(zip(cells, arguments, files, strict=True)), cells_per_device)
    failures = {}
    with closing(ended):
        for count, (cell, log, status) in enumerate(ended, 1):
            if not is_finished(cell):
                failures[cell.name] = _reason(log, status)
                logger.warning("%s failed: %s", cell.name, failures[cell.name])
            else:
                logger.info("Finished %s. %d left.", cell.name, len(cells) - count)
    return failures


def _arguments(cell: Cell, trust_code: bool) -> list[str]:
    # Every key is spelt out, so that editing a config cannot change a cell that is waiting.
    flags = [f"--config.{key}={value}" for key, value in flatten(asdict(cell.settings)).items()]
    trust = ["--trust-code"] if trust_code else []
    # The study has decided which runs may go on, and checks them again as they end.
    return ["train", f"--workdir={cell.run.path}", "--reuse", *flags, *trust]


def _reason(log: Path, status: int | None) -> str:
    lines = log.read_text("utf-8", "replace").splitlines() if log.is_file() else []
    errors = [line for line in lines if line.startswith("error: ")]
    # A job that Slurm has requeued adds to its log.
    cause = errors[-1].removeprefix("error: ") if errors else "it ended early."
    if status and status < 0:
        name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
        hint = ", as the system does when memory runs out" if name == "SIGKILL" else ""
        cause = f"its process was killed by {name}{hint}."
    elif not errors and log.is_file() and not shutil.disk_usage(log).free:
        cause = "the disk is full."
    return f"{cause} See {log}"


def run_locally(jobs: Sequence[Job], cells_per_device: int) -> Generator[Ended]:
    waiting = list(jobs)
    with selectors.DefaultSelector() as busy, ExitStack() as stack:

        def start_next(worker: Worker) -> None:
            if not waiting:
                worker.close()
                return
            cell, arguments, log = waiting.pop(0)
            busy.register(
                worker.start(cell, arguments, log), selectors.EVENT_READ, (worker, cell, log)
            )
            logger.info("Started %s. Its progress is in %s", cell.name, log)

        workers = [stack.enter_context(closing(Worker(env))) for env in _places(cells_per_device)]
        stack.callback(_terminate, workers)
        for worker in workers:
            start_next(worker)
        while busy.get_map():
            for key, _ in busy.select():
                worker, cell, log = key.data
                busy.unregister(key.fd)
                yield cell, log, None if os.read(key.fd, 100) else worker.wait()
                start_next(worker)


def _terminate(workers: Sequence["Worker"]) -> None:
    """A study that is stopped gives its cells a while to write their checkpoints."""
    running = [worker.process for worker in workers if worker.process]
    deadline = time.monotonic() + _SECONDS_TO_CHECKPOINT
    for process in running:
        process.terminate()
    for process in running:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))


def _places(cells_per_device: int) -> list[dict[str, str]]:
    """Each worker's environment. Every device gets one cell before any gets two."""
    devices = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in hardware.nvidia_gpus()] or [{}]
    # Each process would otherwise ask for 75% of its GPU, which a notebook's JAX may hold already.
    is_shared = cells_per_device > 1 or "jax" in sys.modules
    sharing = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if is_shared else {}
    return [sharing | dict(os.environ) | device for device in devices * cells_per_device]


class Worker:
    """The process of cli/worker.py. It starts when it is needed, and anew after it has ended."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self.process: subprocess.Popen[bytes] | None = None
        self._method: dict[str, str] | None = None

    def start(self, cell: Cell, arguments: list[str], log: Path) -> int:
        """Gives the descriptor that can be read once the cell has ended."""
        method = cell.method.hashes() if cell.method else None
        # A method's code may have changed anything in the process.
        if self._method not in (None, method) or (self.process and self.process.poll()):
            self.close()
        with writing(cell.run.path):
            log.parent.mkdir(parents=True, exist_ok=True)
            log.touch()
        with log.open("wb") as stream:
            self.process = self.process or subprocess.Popen(
                python_command("icsl_jax.cli.worker"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stream,
                env=self._env,
            )
        assert self.process.stdin and self.process.stdout
        self._method = method
        with suppress(BrokenPipeError):  # It has died, which the end of its output will tell.
            self.process.stdin.write(json.dumps([str(log), *arguments]).encode() + b"\n")
            self.process.stdin.flush()
        return self.process.stdout.fileno()

    def wait(self) -> int | None:
        """The status of a process that has closed its output, or `None` if it will not end."""
        assert self.process
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_SECONDS_TO_END)
        status = self.process.returncode
        self.close()
        return status

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None
