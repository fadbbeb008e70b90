"""Running a study's cells, on this machine or on Slurm, and saying how each one ended."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from icsl_jax.config.settings import flatten
from icsl_jax.study.design import Cell, Study
from icsl_jax.study.workers import run_locally

logger = logging.getLogger(__name__)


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

        ended = run_on_slurm(study, cells, arguments, logs)
    else:
        files = [logs / f"{cell.run.path.relative_to(study.workdir)}.log" for cell in cells]
        ended = run_locally(list(zip(cells, arguments, files, strict=True)), cells_per_device)
    failures = {}
    with closing(ended):
        for count, (cell, log) in enumerate(ended, 1):
            if not is_finished(cell):
                failures[cell.name] = _reason(log)
                logger.warning("%s failed: %s", cell.name, failures[cell.name])
            else:
                logger.info("Finished %s. %d left.", cell.name, len(cells) - count)
    return failures


def _arguments(cell: Cell, trust_code: bool) -> list[str]:
    # Every key is spelt out, so that editing a config cannot change a cell that is waiting.
    flags = [f"--config.{key}={value}" for key, value in flatten(asdict(cell.settings)).items()]
    return ["train", f"--workdir={cell.run.path}", *flags, *["--trust-code"] * trust_code]


def _reason(log: Path) -> str:
    lines = log.read_text("utf-8", "replace").splitlines() if log.is_file() else []
    errors = [line for line in lines if line.startswith("error: ")]
    cause = errors[0].removeprefix("error: ") if errors else "it ended early."
    return f"{cause} See {log}"
