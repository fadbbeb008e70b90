"""What the lead host does between steps: log, score dev, keep the best epoch and checkpoint."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from icsl_jax.config.settings import Settings
from icsl_jax.errors import UserError
from icsl_jax.metrics.scores import Scores
from icsl_jax.model.spec import Params
from icsl_jax.runs.best_weights import BestEpoch, BestWeights
from icsl_jax.runs.checkpoints import Checkpoints
from icsl_jax.runs.clock import PHASES, Clock
from icsl_jax.runs.folder import RunFolder
from icsl_jax.runs.log import Log, read_lines
from icsl_jax.training.progress import Progress, Timeline
from icsl_jax.training.selection import SELECTION_SCORES, has_stalled, selection_score
from icsl_jax.training.step import State

logger = logging.getLogger(__name__)
CHECKPOINT_SECONDS = 300
"""The time between checkpoints when `train.checkpoint_every` is 0."""


class Monitor:
    log: Log

    def __init__(
        self,
        folder: RunFolder,
        settings: Settings,
        timeline: Timeline,
        score_dev: Callable[[Params], Scores] | None,
        clock: Clock,
        on_progress: Callable[[Progress], None] | None,
    ) -> None:
        self.folder, self._settings, self._timeline = folder, settings, timeline
        self._score_dev, self._clock, self._on_progress = score_dev, clock, on_progress
        self._checkpoints = Checkpoints(folder.checkpoints)
        self._best_weights = BestWeights(folder.checkpoints)
        self._best: BestEpoch | None = None
        self._chooses_on_dev = score_dev is not None and settings.train.keep != "last"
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
        return state

    def _notes_of_the_first_release(self) -> tuple[bytes, int]:
        """Its checkpoints hold no log, and its best weights may be from after the checkpoint."""
        epochs = self._timeline.epochs_done(self.steps_done)
        lines = read_lines(self.folder.log, self.steps_done + epochs)
        has_best = epochs and (self._chooses_on_dev or self.steps_done == self._timeline.steps)
        best_epoch = self._best_weights.load()[1].epoch if has_best else 0
        return lines, best_epoch if best_epoch <= epochs else 0

    def record_step(self, step: int, facts: Mapping[str, Any], terms: Mapping[str, float]) -> None:
        timeline, loss = self._timeline, sum(terms.values())
        self.steps_done, self.pieces = step, self.pieces + facts["pieces"]
        named = {f"{name}_loss": value for name, value in terms.items()}
        epoch = timeline.epoch_of(step)
        self.log.step({"step": step, "epoch": epoch, "loss": loss, **facts, **named})
        if self._on_progress:
            seconds = self._clock.step_seconds()
            left = (seconds + self._clock.seconds()["scoring"]) / step * (timeline.steps - step)
            epochs, speed = timeline.epoch_of(timeline.steps), self.pieces / seconds
            self._on_progress(Progress(step, timeline.steps, epoch, epochs, loss, speed, left))

    def wants_state(self, step: int) -> bool:
        return self._timeline.ends_epoch(step) or self._checkpoint_is_due(step)

    def record_state(self, step: int, state: State) -> None:
        with self._clock.phase("saving"):
            # A step's loss comes before its update, so it can be finite when the weights are not.
            if not all(np.isfinite(array).all() for array in state.params.values()):
                raise diverged("The weights hold NaN or infinity", step, self._settings)
            if self._timeline.ends_epoch(step):
                self._end_epoch(step, state.params)
            if self._checkpoint_is_due(step) or self.is_done:
                self._save_checkpoint(step, state)

    @property
    def is_done(self) -> bool:
        return self.steps_done == self._timeline.steps or has_stalled(
            [epoch["dev"] for epoch in self.log.epochs], self._settings.train
        )

    @property
    def best_epoch(self) -> int:
        return self._best.epoch if self._best else 0

    def _end_epoch(self, step: int, params: Params) -> None:
        dev, train = None, self._settings.train
        if self._score_dev:
            with self._clock.phase("scoring"):
                dev = self._score_dev(params)
            if not all(np.isfinite(dev[name] or 0) for name in ("intent_loss", "slot_loss")):
                raise diverged("The loss on dev is NaN or infinite", step, self._settings)
        record = self.log.epoch(dev)
        epoch = record["epoch"]
        logger.info("epoch %d: loss %.3f%s", epoch, record["train"]["loss"], _summary(dev))
        if self.is_done and step < self._timeline.steps:
            logger.info("Stopping early: no better dev score within train.patience epochs.")
        score = selection_score(dev, train.keep) if dev and self._chooses_on_dev else 0
        # The later of two equals wins.
        if (self._chooses_on_dev or self.is_done) and (not self._best or score >= self._best.score):
            self._best = BestEpoch(epoch, score)
            self._best_weights.save(params, self._best)

    def _checkpoint_is_due(self, step: int) -> bool:
        every = self._settings.train.checkpoint_every
        return (
            step % every == 0 if every else time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
        )

    def _save_checkpoint(self, step: int, state: State) -> None:
        notes = {
            "pieces": self.pieces,
            "seconds": self._clock.seconds(),
            "log": np.frombuffer(self.log.content(), np.uint8),
            "best_epoch": self.best_epoch,
        }
        self._checkpoints.save(step, state, notes)
        self._best_weights.settle(self.best_epoch)
        self._saved_at = time.monotonic()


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
