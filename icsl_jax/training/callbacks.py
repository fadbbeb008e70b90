"""What the lead host does between steps: log, score dev, stop, keep an epoch and checkpoint.

Scoring and writing go on in the background of one ordered executor. The log waits for them, so it
keeps its order, and a checkpoint holds exactly what came before it.
"""

import json
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from icsl_jax.config.keys import Settings
from icsl_jax.inference.batching import Chunk, Forwarded, chunks, forward_chunks
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.evaluation import score_results
from icsl_jax.metrics.scores import Scores, compute_scores, percent
from icsl_jax.model.spec import WORD_EMBEDDINGS, Params
from icsl_jax.report.progress import OnProgress, Progress
from icsl_jax.storage.checkpoints import BestEpoch, BestWeights, Checkpoints
from icsl_jax.storage.log import Log, Record
from icsl_jax.system.hardware import release_freed_memory
from icsl_jax.training import parallel
from icsl_jax.training.epoch_records import epoch_records
from icsl_jax.training.loop import Callback, Loop, diverged, profiled_steps
from icsl_jax.training.param_layout import Stacks
from icsl_jax.training.saving import KeptEpoch
from icsl_jax.training.step import State

logger = logging.getLogger(__name__)
CHECKPOINT_SECONDS = 300
"""The time between checkpoints when `train.checkpoint_every` is 0."""
CHEAPLY_REPEATED_SECONDS = 10
"""Steps that took less get no last checkpoint, which only a kill while the run finishes reads."""
SELECTION_SCORES = {
    "intent_accuracy": "intent",
    "slot_f1": "slot F1",
    "sentence_accuracy": "sentence",
}
OnLog = Callable[[Record], object]


def selection_score(dev: Scores, keep: str) -> float:
    usual = {"best": SELECTION_SCORES, "last": SELECTION_SCORES, "best_slots": ["slot_f1"]}
    return sum(dev.get(name) or 0 for name in usual.get(keep, [keep]))


class Logging(Callback):
    def __init__(self, loop: Loop, log: Log, on_progress: OnProgress | None) -> None:
        self._loop, self._log, self._on_progress = loop, log, on_progress

    def on_steps(self, records: Sequence[Record]) -> None:
        self._log.write(records)
        if not self._on_progress:
            return
        loop, clock = self._loop, self._loop.setup.config.clock
        steps, seconds = loop.timeline.steps, clock.step_seconds()
        pace = (seconds + clock.seconds()["scoring"]) / loop.step
        epochs, speed = loop.timeline.epoch_of(steps), loop.tokens / seconds
        for record in records:
            step, epoch, loss = record["step"], record["epoch"], record["loss"]
            left = pace * (steps - step)
            self._on_progress(Progress(step, steps, epoch, epochs, loss, speed, left))

    def on_epoch(self, record: Record, params: Params, dev: Forwarded) -> None:
        on_dev, keep = record["dev"] or {}, self._loop.setup.settings.train.keep
        found = {
            title: on_dev.get(name) for name, title in (SELECTION_SCORES | {keep: keep}).items()
        }
        scores = ", ".join(f"{title} {percent(v)}" for title, v in found.items() if v is not None)
        summary = f"; dev {scores}" if scores else ""
        logger.info("epoch %d: loss %.3f%s", record["epoch"], record["train"]["loss"], summary)


class Profiling(Callback):
    def __init__(self, loop: Loop, folder: Path, stack: ExitStack) -> None:
        self._loop, self._folder, self._trace = loop, folder, stack.enter_context(ExitStack())
        self._steps = profiled_steps(loop.setup.settings, loop.step)

    def needs_state(self, step: int) -> bool:
        return step in self._steps

    def on_state(self, step: int, state: State) -> None:
        if step in self._steps or self._loop.is_done:
            with self._loop.setup.config.clock.phase("saving"):
                self._trace.close()
        if step in self._steps[:1] and not self._loop.is_done:
            self._trace.enter_context(jax.profiler.trace(self._folder, create_perfetto_trace=True))


class DevScoring(Callback):
    """Ends each epoch: scores dev from weights that stay on the devices, and tells the others."""

    def __init__(self, loop: Loop, log: Log) -> None:
        self._loop, self._log, self._setup = loop, log, loop.setup
        self._dev, self._chunks = loop.setup.config.splits.dev, list[Chunk]()
        self._table: Float[Array, "vocabulary hidden"] | None = None

    def on_compile(self, params: Params) -> None:
        def warm_up() -> None:
            """Tokenize, compile and import what the first epoch's end would otherwise wait for."""
            copy = _copy_by_name(self._setup.fns.stacks, parallel.on_own_devices(params))
            if self._dev:
                runner = self._runner(copy)
                batches = (batch for chunk in self._chunks for batch in chunk.packed.batches())
                list(runner({batch.ids.shape: batch for batch in batches}.values()))
                compute_scores(self._dev[:1], self._dev[:1])

        if self._setup.is_async:
            self._loop.executor.start("compiling", warm_up)

    def needs_state(self, step: int) -> bool:
        return self._loop.timeline.ends_epoch(step)

    def on_state(self, step: int, state: State) -> None:
        if not self.needs_state(step):
            return
        setup, executor = self._setup, self._loop.executor
        if not setup.is_async and not self._loop.is_done:
            release_freed_memory()
        with setup.config.clock.phase("scoring"):
            params = parallel.on_own_devices(state.params)
            params = _copy_by_name(setup.fns.stacks, params) if setup.is_async else params
            dev, score = self._forward(params) if self._dev else ((), lambda: None)
        weights = executor.start("saving", _finite_on_host, params, step, setup.settings)
        scores = executor.start("scoring", score)
        executor.add(lambda: self._end_epoch(step, weights.result(), dev, scores.result()))
        if not setup.is_async:
            executor.wait()

    def _end_epoch(self, step: int, params: Params, dev: Forwarded, scores: Scores | None) -> None:
        if scores and not np.isfinite([scores[f"{n}_loss"] or 0 for n in ("intent", "slot")]).all():
            raise diverged("The loss on dev is NaN or infinite", step, self._setup.settings)
        record = self._log.end_epoch(scores)
        for callback in self._loop.callbacks:
            callback.on_epoch(record, params, dev)

    def _forward(self, params: Params) -> tuple[Forwarded, Callable[[], Scores]]:
        """The outputs, and the rest of the work, which needs no device."""
        runner = self._runner(params)
        dev = forward_chunks(self._chunks, runner)

        def score() -> Scores:
            predictor = Predictor(self._setup.spec, runner)
            scores, predictions = score_results(predictor, predictor.results(dev))
            return scores | self._setup.custom_scores(self._dev, predictions)

        return dev, score

    def _runner(self, params: Params) -> JaxRunner:
        setup, params = self._setup, self._setup.fns.without_state(params)
        trained, table = params[WORD_EMBEDDINGS], self._table
        rows, pretrained = setup.vocabulary
        if table is None:
            # A copy, since a CPU device may share the array's memory, and the table is donated.
            table = jax.device_put(np.array(pretrained), trained.sharding)
        table = _with_rows(table, np.flatnonzero(rows >= 0), trained)
        self._table = table if setup.is_async else None
        runner = JaxRunner(setup.model, setup.fns.as_scored(params | {WORD_EMBEDDINGS: table}))
        self._chunks = self._chunks or list(chunks(self._dev, setup.spec, runner))
        return runner


class Recording(Callback):
    def __init__(self, loop: Loop) -> None:
        self._loop, self._setup = loop, loop.setup

    def on_epoch(self, record: Record, params: Params, dev: Forwarded) -> None:
        setup, records = self._setup, self._loop.records
        if setup.recipe.hooks("after_epoch"):
            new = epoch_records(setup.recipe, setup.predictor(params), record["epoch"])
            records |= {name: records.get(name, "") + lines for name, lines in new.items()}


class Stopping(Callback):
    """Stops when `on_log` says so, or when dev has not improved for `train.patience` epochs."""

    def __init__(self, loop: Loop, log: Log, on_log: OnLog | None) -> None:
        self._loop, self._log, self._on_log = loop, log, on_log
        self._train = loop.setup.settings.train
        loop.can_stop = bool(on_log or self._train.patience)
        self.on_steps(log.read())

    def on_steps(self, records: Sequence[Record]) -> None:
        for record in records:
            answer = self._on_log(deepcopy(record)) if self._on_log else None
            # Not any true value, since a logging client may return an object of its own.
            self._loop.is_asked_to_stop |= answer is True or answer is np.True_

    def on_epoch(self, record: Record, params: Params, dev: Forwarded) -> None:
        self.on_steps([record])
        if self.has_stalled() and not self._loop.is_done:
            logger.info("Stopping early: no better dev score within train.patience epochs.")
            self._loop.is_asked_to_stop = True
        self._loop.stop_if_asked(record["last_step"])

    def needs_state(self, step: int) -> bool:
        return self._loop.is_asked_to_stop and self._loop.can_stop_after(step)

    def on_state(self, step: int, state: State) -> None:
        if self._loop.timeline.ends_epoch(step) and (self._on_log or self.has_stalled(more=1)):
            self._loop.executor.wait()  # This epoch's scores may make it the last.

    def has_stalled(self, more: int = 0) -> bool:
        """With `more`, whether it would have if that many further epochs were no better."""
        if not self._train.patience or not self._log.epochs:
            return False
        scores = [selection_score(epoch["dev"], self._train.keep) for epoch in self._log.epochs]
        return len(scores) + more - 1 - scores.index(max(scores)) >= self._train.patience


class KeepEpoch(Callback):
    """Keeps the weights of the best epoch on dev, or of the last, and their outputs on dev."""

    def __init__(self, loop: Loop, weights: BestWeights, epoch: int) -> None:
        self._loop, self.weights = loop, weights
        self._best = weights.load(epoch)[1] if epoch else None
        self._params: Params | None = None
        self._dev: Forwarded = ()
        self._is_written = True

    @property
    def epoch(self) -> int:
        return self._best.epoch if self._best else 0

    @property
    def _can_hold(self) -> bool:
        """Otherwise the weights are the step's own memory, which the next step overwrites."""
        return self._loop.setup.is_async or self._loop.is_done

    def on_epoch(self, record: Record, params: Params, dev: Forwarded) -> None:
        keep = self._loop.setup.checked.keep
        chooses_on_dev = record["dev"] and keep != "last"
        score = selection_score(record["dev"], keep) if chooses_on_dev else 0
        is_best = not self._best or score >= self._best.score  # The later of two equals wins.
        if is_best and (chooses_on_dev or self._loop.is_done):
            self._best, self._is_written = BestEpoch(record["epoch"], score), False
            self._params, self._dev = params, dev
            if not self._can_hold:
                self._loop.executor.start("saving", self.write)

    def write(self) -> None:
        if self._best and self._params and not self._is_written:
            self.weights.save(self._params, self._best)
        self._params, self._is_written = self._params if self._can_hold else None, True

    def take(self, log: Log) -> KeptEpoch:
        params, self._params = self._params or self.weights.load(self.epoch)[0], None
        return KeptEpoch(self.epoch, params, log.epochs[self.epoch - 1]["dev"], self._dev)


class Checkpointing(Callback):
    def __init__(
        self, loop: Loop, checkpoints: Checkpoints, log: Log, kept: KeepEpoch, stopping: Stopping
    ) -> None:
        self._loop, self._checkpoints, self._log = loop, checkpoints, log
        self._kept, self._stopping, self._clock = kept, stopping, loop.setup.config.clock
        self._saved_at, self._saved_seconds = time.monotonic(), self._clock.step_seconds()

    def needs_state(self, step: int) -> bool:
        if self._loop.is_preempted:
            return True
        if every := self._loop.setup.settings.train.checkpoint_every:
            return step % every == 0
        return time.monotonic() - self._saved_at > CHECKPOINT_SECONDS

    def on_state(self, step: int, state: State) -> None:
        loop, setup = self._loop, self._loop.setup
        if loop.is_done:
            loop.executor.add(partial(self._end, step))
        elif self.needs_state(step):
            with self._clock.phase("saving"):
                on_host = parallel.to_host(state, copy=setup.is_async)
            self._saved_at = time.monotonic()
            errors = {"errors": loop.sampler.errors.copy()} if loop.sampler else {}
            loop.executor.add(partial(self._start, step, setup.fns.unstack(on_host), **errors))
        if not setup.is_async:
            loop.executor.wait()
        if not setup.is_async and not loop.is_done:
            release_freed_memory()

    def _end(self, step: int) -> None:
        """No step follows, so a checkpoint needs no state. A stop by `on_log` may not recur."""
        is_stopped = step < self._loop.setup.timeline.steps and not self._stopping.has_stalled()
        unsaved = self._clock.step_seconds() - self._saved_seconds
        if is_stopped or unsaved > CHEAPLY_REPEATED_SECONDS or self._loop.is_preempted:
            self._start(step, None)

    def _start(self, step: int, state: State | None, **arrays: np.ndarray) -> None:
        loop, self._saved_seconds = self._loop, self._clock.step_seconds()
        notes = {
            "pieces": loop.tokens,
            "seconds": self._clock.seconds(),
            "log": np.frombuffer(self._log.content(), np.uint8),
            "best_epoch": self._kept.epoch,
            **arrays,
        }
        if loop.batches or loop.records:
            epoch = loop.timeline.epoch_of(step)
            kept = json.dumps([loop.batches.get(epoch), loop.records])
            notes["of_parts"] = np.frombuffer(kept.encode(), np.uint8)
        if loop.is_done and step < loop.setup.timeline.steps:
            notes["stopped"] = 1
        loop.executor.start("saving", self._write, step, state, notes)

    def _write(self, step: int, state: State | None, notes: dict[str, Any]) -> None:
        if state:
            _finite_on_host(state.params, step, self._loop.setup.settings)
        self._kept.write()
        self._checkpoints.save(step, state, notes)
        self._kept.weights.settle(self._kept.epoch)
        self._saved_at = time.monotonic()


def _finite_on_host(params: Params, step: int, settings: Settings) -> Params:
    # A step's loss comes before its update, so it can be finite when the weights are not.
    params = jax.device_get(params)
    if not all(np.isfinite(array).all() for array in params.values()):
        raise diverged("The weights hold NaN or infinity", step, settings)
    return params


@partial(jax.jit, static_argnums=0)
def _copy_by_name(stacks: Stacks, params: Params) -> Params:
    return jax.tree.map(jax.numpy.copy, stacks.unstack(params))


@partial(jax.jit, donate_argnums=0)
def _with_rows(
    table: Float[Array, "vocabulary hidden"],
    ids: Int[np.ndarray, " used"],
    rows: Float[Array, "used hidden"],
) -> Float[Array, "vocabulary hidden"]:
    return table.at[ids].set(rows, indices_are_sorted=True, unique_indices=True)
