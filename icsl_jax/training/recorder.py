"""What the lead host does between steps: log, score dev, keep the best epoch and checkpoint."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from icsl_jax.errors import UserError
from icsl_jax.evaluation import evaluate
from icsl_jax.inference.predictor import Predictor
from icsl_jax.inference.runner import JaxRunner
from icsl_jax.metrics.scores import Scores
from icsl_jax.model.joint import Params, make_model
from icsl_jax.progress import Progress
from icsl_jax.run_folder import RunFolder
from icsl_jax.schema import Utterance
from icsl_jax.training.checkpoints import Checkpoints
from icsl_jax.training.clock import Clock
from icsl_jax.training.job import Job
from icsl_jax.training.log import Log
from icsl_jax.training.step import State

logger = logging.getLogger(__name__)
CHECKPOINT_SECONDS = 300
"""The time between checkpoints when `train.checkpoint_every` is 0."""
SELECTION_SCORES = {
    "intent_accuracy": "intent",
    "slot_f1": "slot F1",
    "sentence_accuracy": "sentence",
}


@dataclass(frozen=True)
class StepResult:
    step: int
    pieces: int
    padded: int
    """The pieces that were computed on all devices, with the padding."""
    learning_rate: float
    intent_loss: float
    slot_loss: float


class Recorder:
    def __init__(
        self,
        job: Job,
        dev: Sequence[Utterance],
        folder: RunFolder,
        clock: Clock,
        on_progress: Callable[[Progress], None] | None,
    ) -> None:
        self._job, self._dev, self.folder, self._clock, self._on_progress = (
            job,
            dev,
            folder,
            clock,
            on_progress,
        )
        self.checkpoints = Checkpoints(folder.checkpoints)
        self.steps_done = self.checkpoints.latest_step()
        self.pieces = 0
        board = folder.tensorboard if job.settings.train.tensorboard else None
        self.log = Log(folder.log, self.steps_done, board)
        self._saved_at = time.monotonic()

    def resume(self, fresh: State) -> State:
        """The state of the latest checkpoint, or `fresh` if there is none."""
        if not self.steps_done:
            return fresh
        logger.info("Resuming after step %d of %d.", self.steps_done, self._job.steps)
        stored = self.checkpoints.restore(self.steps_done, self._checkpoint(fresh))
        self.pieces = int(stored["pieces"])
        self._clock.add(stored["seconds"])
        return State(*stored["state"])

    def record_step(self, result: StepResult) -> None:
        job, step, loss = self._job, result.step, result.intent_loss + result.slot_loss
        self.pieces += result.pieces
        self.log.step({"step": step, "epoch": job.epoch_of(step), "loss": loss, **vars(result)})
        if self._on_progress:
            seconds = self._clock.step_seconds()
            with_scoring = seconds + self._clock.seconds()["scoring"]
            left = with_scoring / step * (job.steps - step)
            self._on_progress(
                Progress(
                    step,
                    job.steps,
                    job.epoch_of(step),
                    job.epoch_of(job.steps),
                    loss,
                    self.pieces / seconds,
                    left,
                )
            )

    def wants_state(self, step: int) -> bool:
        return self._ends_epoch(step) or self._checkpoint_is_due(step)

    def record_state(self, step: int, state: State) -> None:
        with self._clock.phase("saving"):
            # A step's loss comes before its update, so it can be finite when the weights are not.
            if not all(np.isfinite(array).all() for array in state.params.values()):
                raise diverged("The weights hold NaN or infinity", step)
            if self._ends_epoch(step):
                self._end_epoch(step, state.params)
            if self._checkpoint_is_due(step):
                self.log.sync()
                self.checkpoints.save(step, self._checkpoint(state))
                self._saved_at = time.monotonic()

    def _end_epoch(self, step: int, params: Params) -> None:
        job, dev = self._job, None
        if self._dev:
            with self._clock.phase("scoring"):
                runner = JaxRunner(make_model(job.spec), job.used_rows.expand(params))
                dev, _ = evaluate(Predictor(job.spec, runner), self._dev)
            if not all(np.isfinite(dev[name] or 0) for name in ("intent_loss", "slot_loss")):
                raise diverged("The loss on dev is NaN or infinite", step)
        record = self.log.epoch(dev)
        logger.info(
            "epoch %d: loss %.3f%s", record["epoch"], record["train"]["loss"], _summary(dev)
        )
        if dev and job.settings.train.keep != "last":
            names = SELECTION_SCORES if job.settings.train.keep == "best" else ["slot_f1"]
            self.checkpoints.offer_best(
                params, record["epoch"], sum(dev[name] or 0 for name in names)
            )
        elif step == job.steps:
            self.checkpoints.offer_best(params, record["epoch"], merit=0)

    def _ends_epoch(self, step: int) -> bool:
        return step % self._job.steps_per_epoch == 0 or step == self._job.steps

    def _checkpoint_is_due(self, step: int) -> bool:
        every = self._job.settings.train.checkpoint_every
        due = step % every == 0 if every else time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
        return due or step == self._job.steps

    def _checkpoint(self, state: State) -> dict[str, Any]:
        return {"state": state, "pieces": self.pieces, "seconds": self._clock.seconds()}


def diverged(symptom: str, step: int) -> UserError:
    return UserError(
        f"{symptom} at step {step}, so training has stopped. Any earlier checkpoint is kept. "
        "Train again with a lower train.learning_rate, or with train.precision=float32."
    )


def _summary(dev: Scores | None) -> str:
    scores = [
        f"{title} {100 * value:.2f}"
        for name, title in SELECTION_SCORES.items()
        if dev and (value := dev[name]) is not None
    ]
    return f"; dev {', '.join(scores)}" if scores else ""
