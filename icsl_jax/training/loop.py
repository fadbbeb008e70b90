"""The training loop."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import jax

from icsl_jax.data.plan import Indices
from icsl_jax.hardware import release_freed_memory
from icsl_jax.training import devices
from icsl_jax.training.clock import Clock
from icsl_jax.training.job import Job
from icsl_jax.training.loss import Losses
from icsl_jax.training.recorder import Recorder, StepResult, diverged
from icsl_jax.training.step import State

PROFILED_STEPS = range(3, 8)
"""Counted from where the run starts or resumes. The steps before them warm up."""


@dataclass(frozen=True)
class _Running:
    step: int
    pieces: int
    padded: int
    rate: float
    losses: Losses


class Loop:
    """Runs steps. Each is started before the last one's loss is read, so the device never waits."""

    def __init__(self, job: Job, recorder: Recorder | None, clock: Clock) -> None:
        """Only the lead host has a recorder."""
        self._job, self._recorder, self._clock = job, recorder, clock
        self._compiled: dict[tuple[int, ...], jax.stages.Compiled] = {}
        self._running: _Running | None = None

    def run(self, state: State, steps_done: int) -> None:
        job, recorder = self._job, self._recorder
        with self._clock.phase("feeding"), ExitStack() as profiling:
            for step, chosen in self._schedule(steps_done):
                if (
                    recorder
                    and job.settings.train.profile
                    and step - steps_done == PROFILED_STEPS.start
                ):
                    self._finish_running()
                    profiling.enter_context(
                        jax.profiler.trace(recorder.folder.profile, create_perfetto_trace=True)
                    )
                state = self._start(step, chosen, state)
                if step - steps_done in (2, 3):
                    release_freed_memory()  # The first step's scratch memory is not used again.
                if step - steps_done == PROFILED_STEPS[-1]:
                    self._finish_running()
                    with self._clock.phase("saving"):
                        profiling.close()
                if recorder and recorder.wants_state(step):
                    self._finish_running()
                    release_freed_memory()
                    recorder.record_state(step, devices.to_host(state))
                    release_freed_memory()
            self._finish_running()

    def _schedule(self, steps_done: int) -> Iterator[tuple[int, Indices]]:
        job, length = self._job, len(self._job.plan.dealt)
        for before in range(steps_done // length * length, job.steps, length):
            batches = job.plan.epoch(job.settings.seed, before // length + 1)
            for step, chosen in enumerate(batches, before + 1):
                if steps_done < step <= job.steps:
                    yield step, chosen

    def _start(self, step: int, chosen: Indices, state: State) -> State:
        job = self._job
        parts, controls = job.inputs(step, chosen)
        if parts.ids.shape not in self._compiled:
            self._finish_running()
            with self._clock.phase("compiling"):
                self._compiled[parts.ids.shape] = devices.compile_step(
                    job.model, state, parts, controls, job.settings.train.deterministic
                )
                release_freed_memory()
        with self._clock.phase("steps"):
            state, losses = self._compiled[parts.ids.shape](state, parts, controls)
        self._finish_running()
        pieces, padded = int(job.plan.lengths[chosen].sum()), parts.ids.size
        self._running = _Running(step, pieces, padded, controls.rates.encoder, losses)
        return state

    def _finish_running(self) -> None:
        running, self._running = self._running, None
        if running is None:
            return
        with self._clock.phase("steps"):
            intent_loss, slot_loss = map(float, devices.to_host(running.losses))
        if not math.isfinite(intent_loss + slot_loss):
            raise diverged(f"The loss is {intent_loss + slot_loss}", running.step)
        if self._recorder:
            self._recorder.record_step(
                StepResult(
                    running.step,
                    running.pieces,
                    running.padded,
                    running.rate,
                    intent_loss,
                    slot_loss,
                )
            )
