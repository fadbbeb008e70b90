"""What the lead host does between steps: log, score dev, keep the best epoch and checkpoint.

Scoring and writing go on in the background. The log waits for them, so it keeps its order, and a
checkpoint holds exactly what came before it.
"""

import logging
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from icsl_jax.config.settings import Settings
from icsl_jax.errors import UserError
from icsl_jax.metrics.scores import Scores
from icsl_jax.model.spec import Params
from icsl_jax.report.progress import Progress
from icsl_jax.storage.checkpoints import BestEpoch, BestWeights, Checkpoints
from icsl_jax.storage.log import Log, Record, read_lines
from icsl_jax.storage.run_folder import RunFolder
from icsl_jax.system.clock import PHASES, Clock
from icsl_jax.system.hardware import release_freed_memory
from icsl_jax.training import hosts, parallel
from icsl_jax.training.backlog import Backlog
from icsl_jax.training.dev_scoring import DevScorer
from icsl_jax.training.experiment import Experiment
from icsl_jax.training.param_layout import Stacks
from icsl_jax.training.selection import SELECTION_SCORES, has_stalled, selection_score
from icsl_jax.training.step import State

logger = logging.getLogger(__name__)
CHECKPOINT_SECONDS = 300
"""The time between checkpoints when `train.checkpoint_every` is 0."""
OnLog = Callable[[Record], object]


class Monitor:
    log: Log

    def __init__(
        self,
        folder: RunFolder,
        experiment: Experiment,
        clock: Clock,
        on_progress: Callable[[Progress], None] | None,
        on_log: OnLog | None,
    ) -> None:
        self.on_log, self._is_told_to_stop = on_log, False
        self.folder, self._clock, self._on_progress = folder, clock, on_progress
        self._settings, self._timeline = experiment.settings, experiment.timeline
        self._stacks, self._overlaps = experiment.recipe.stacks, experiment.overlaps
        self._dev = DevScorer(experiment) if experiment.splits.dev else None
        self._backlog = Backlog(clock)
        self._checkpoints = Checkpoints(folder.checkpoints)
        self._best_weights = BestWeights(folder.checkpoints)
        self._best: BestEpoch | None = None
        self._unwritten_best: Params | None = None
        self._chooses_on_dev = self._dev is not None and self._settings.train.keep != "last"
        self._saved_at = time.monotonic()
        self.steps_done, self.pieces = self._checkpoints.latest_step(), 0

    def resume(self, state: State) -> State:
        """Go back to the latest checkpoint, or to `state` if there is none, and forget the rest."""
        lines, best_epoch = b"", 0
        if self.steps_done:
            logger.info("Resuming after step %d of %d.", self.steps_done, self._timeline.steps)
            state, notes = self._checkpoints.restore(self.steps_done, state)
            self.pieces = int(notes["pieces"])
            self._clock.add({phase: float(notes[f"seconds.{phase}"]) for phase in PHASES})
            if "stopped" in notes:
                self._timeline = replace(self._timeline, steps=self.steps_done)
            if "log" in notes:
                lines, best_epoch = notes["log"].tobytes(), int(notes["best_epoch"])
            else:
                lines, best_epoch = self._notes_of_the_first_release()
        if best_epoch or not self.steps_done:
            self._best_weights.settle(best_epoch)
        if best_epoch:
            self._best = self._best_weights.load(best_epoch)[1]
        board = self.folder.tensorboard if self._settings.train.tensorboard else None
        self.log = Log(self.folder.log, lines, board)
        if self.on_log:
            for record in self.log.read():
                self.on_log(record)
        return state

    def _notes_of_the_first_release(self) -> tuple[bytes, int]:
        """Its checkpoints hold no log, and its best weights may be from after the checkpoint."""
        epochs = self._timeline.epochs_done(self.steps_done)
        lines = read_lines(self.folder.log, self.steps_done + epochs)
        has_best = epochs and (self._chooses_on_dev or self.steps_done == self._timeline.steps)
        best_epoch = self._best_weights.load()[1].epoch if has_best else 0
        return lines, best_epoch if best_epoch <= epochs else 0

    def start_warming_up(self, params: Params) -> None:
        """Prepare for an epoch's end. `catch_up` must come before a step uses up the `params`."""

        def warm_up() -> None:
            copy = _copy_by_name(self._stacks, parallel.on_own_devices(params))
            if self._dev:
                self._dev.warm_up(copy)

        if self._overlaps:
            self._backlog.start("compiling", warm_up)

    def record_steps(self, records: Sequence[Record]) -> None:
        if records:
            self._backlog.add(partial(self._log_steps, records))

    def wants_state(self, step: int) -> bool:
        return (
            self._timeline.ends_epoch(step)
            or self._checkpoint_is_due(step)
            or self._must_stop(step)
        )

    def record_state(self, step: int, state: State) -> None:
        """Take what is needed from the devices' state, which the next step will overwrite."""
        # First the work on the last copy, so that copies cannot pile up.
        self.catch_up()
        if not self._overlaps:
            release_freed_memory()
        self._end_here_if_told(step)
        if self._timeline.ends_epoch(step):
            may_stop = self._has_stalled(more=1) or self.on_log is not None
            self._start_ending_epoch(step, state.params)
            if may_stop or not self._overlaps:
                self.catch_up()
        if self._checkpoint_is_due(step) or self.is_done:
            with self._clock.phase("saving"):
                on_host = parallel.to_host(state, copy=self._overlaps)
            self._saved_at = time.monotonic()
            self._backlog.add(partial(self._start_checkpoint, step, self._stacks.unstack(on_host)))
        if not self._overlaps:
            self.catch_up()
            release_freed_memory()

    def catch_up(self) -> None:
        """Wait until all that was recorded is scored, logged and written."""
        self._backlog.advance(wait=True)

    def close(self) -> None:
        self._backlog.close()
        self.log.close()

    @property
    def is_done(self) -> bool:
        return self.steps_done == self._timeline.steps or self._has_stalled()

    @property
    def best_epoch(self) -> int:
        return self._best.epoch if self._best else 0

    def _has_stalled(self, more: int = 0) -> bool:
        return has_stalled([epoch["dev"] for epoch in self.log.epochs], self._settings.train, more)

    def _must_stop(self, step: int) -> bool:
        return self._is_told_to_stop and hosts.can_agree_after(step, self._timeline)

    def _end_here_if_told(self, step: int) -> None:
        if self._must_stop(step) and step < self._timeline.steps:
            logger.info("Stopping after step %d, as on_log asked.", step)
            self._timeline = replace(self._timeline, steps=step)

    def _tell(self, record: Record) -> None:
        # Not any true value, since a logging client may return an object of its own.
        answer = self.on_log(deepcopy(record)) if self.on_log else None
        self._is_told_to_stop |= answer is True or answer is np.True_

    def _log_steps(self, records: Sequence[Record]) -> None:
        self.log.steps(records)
        for record in records:
            self._tell(record)
        self.steps_done = records[-1]["step"]
        self.pieces += sum(record["pieces"] for record in records)
        if not self._on_progress:
            return
        steps, seconds = self._timeline.steps, self._clock.step_seconds()
        pace = (seconds + self._clock.seconds()["scoring"]) / self.steps_done
        epochs, speed = self._timeline.epoch_of(steps), self.pieces / seconds
        for record in records:
            step, epoch, loss = record["step"], record["epoch"], record["loss"]
            self._on_progress(
                Progress(step, steps, epoch, epochs, loss, speed, pace * (steps - step))
            )

    def _start_ending_epoch(self, step: int, params: Params) -> None:
        with self._clock.phase("scoring"):
            params = parallel.on_own_devices(params)
            params = _copy_by_name(self._stacks, params) if self._overlaps else params
            score = self._dev.run_network(params) if self._dev else lambda: None
        weights = self._backlog.start("saving", self._finite_on_host, step, params)
        dev = self._backlog.start("scoring", score)
        self._backlog.add(lambda: self._end_epoch(step, weights.result(), dev.result()))

    def _end_epoch(self, step: int, params: Params, dev: Scores | None) -> None:
        train = self._settings.train
        if dev and not all(np.isfinite(dev[name] or 0) for name in ("intent_loss", "slot_loss")):
            raise diverged("The loss on dev is NaN or infinite", step, self._settings)
        record = self.log.epoch(dev)
        epoch = record["epoch"]
        logger.info("epoch %d: loss %.3f%s", epoch, record["train"]["loss"], _summary(dev))
        self._tell(record)
        self._end_here_if_told(step)
        if self.is_done and step < self._timeline.steps:
            logger.info("Stopping early: no better dev score within train.patience epochs.")
        score = selection_score(dev, train.keep) if dev and self._chooses_on_dev else 0
        # The later of two equals wins.
        if (self._chooses_on_dev or self.is_done) and (not self._best or score >= self._best.score):
            self._best = BestEpoch(epoch, score)
            # Quick epochs would outrun the disk, so their weights wait for the next checkpoint.
            self._unwritten_best = params
            if not self._overlaps:
                self._backlog.start("saving", self._write_best)

    def _checkpoint_is_due(self, step: int) -> bool:
        every = self._settings.train.checkpoint_every
        return (
            step % every == 0 if every else time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
        )

    def _start_checkpoint(self, step: int, state: State) -> None:
        notes = {
            "pieces": self.pieces,
            "seconds": self._clock.seconds(),
            "log": np.frombuffer(self.log.content(), np.uint8),
            "best_epoch": self.best_epoch,
        }
        if self._is_told_to_stop and step == self._timeline.steps:
            notes["stopped"] = 1
        self._backlog.start("saving", self._write_checkpoint, step, state, notes)

    def _write_checkpoint(self, step: int, state: State, notes: dict[str, Any]) -> None:
        self._finite_on_host(step, state.params)
        self._write_best()
        self._checkpoints.save(step, state, notes)
        self._best_weights.settle(self.best_epoch)
        self._saved_at = time.monotonic()

    def _write_best(self) -> None:
        if self._best and self._unwritten_best:
            self._best_weights.save(self._unwritten_best, self._best)
        self._unwritten_best = None

    def _finite_on_host(self, step: int, params: Params) -> Params:
        # A step's loss comes before its update, so it can be finite when the weights are not.
        params = jax.device_get(params)
        if not all(np.isfinite(array).all() for array in params.values()):
            raise diverged("The weights hold NaN or infinity", step, self._settings)
        return params


@partial(jax.jit, static_argnums=0)
def _copy_by_name(stacks: Stacks, params: Params) -> Params:
    return jax.tree.map(jax.numpy.copy, stacks.unstack(params))


def diverged(symptom: str, step: int, settings: Settings) -> UserError:
    method = f" Or look for the cause in {settings.method.path}." if settings.method.path else ""
    return UserError(
        f"{symptom} at step {step}, so training has stopped. Any earlier checkpoint is kept. "
        f"Train again with a lower train.learning_rate, or with train.precision=float32.{method}"
    )


def _summary(dev: Scores | None) -> str:
    scores = [
        f"{title} {100 * value:.2f}"
        for name, title in SELECTION_SCORES.items()
        if dev and (value := dev[name]) is not None
    ]
    return f"; dev {', '.join(scores)}" if scores else ""
