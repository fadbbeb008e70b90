"""A run's life in its folder: beginning, resuming, finishing, and being asked for again.

Every host calls these methods alike, and only the lead touches the folder.
"""

import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import jax
import numpy as np

from icsl_jax.config.settings import flatten, is_method_key
from icsl_jax.errors import UserError
from icsl_jax.inference.loading import load
from icsl_jax.report.progress import OnProgress
from icsl_jax.storage import identity, model_folder, provenance
from icsl_jax.storage.checkpoints import BEST, BestWeights, Checkpoints, latest_step
from icsl_jax.storage.log import Log, read_log
from icsl_jax.storage.model_folder import CARD, DESCRIPTION, SCOPE
from icsl_jax.storage.run_folder import ANOTHER_WORKDIR
from icsl_jax.storage.run_metrics import describe_stop, unscored, was_interrupted
from icsl_jax.system import atomic
from icsl_jax.system.atomic import contents
from icsl_jax.system.checksums import DamagedFileError, read_tensors
from icsl_jax.system.clock import PHASES, OrderedExecutor
from icsl_jax.training import callbacks, hosts
from icsl_jax.training.loop import Loop
from icsl_jax.training.resolve import ResolvedConfig
from icsl_jax.training.results import Metrics, card_of, write_results
from icsl_jax.training.sampling import Sampler
from icsl_jax.training.saving import KeptEpoch, save_model
from icsl_jax.training.setup import TrainSetup, announce
from icsl_jax.training.step import State

logger = logging.getLogger(__name__)


class FinishedMeanwhileError(Exception):
    """Another command finished the run while this one was setting up."""


class Run:
    _log: Log
    _kept: callbacks.KeepEpoch
    _stopping: callbacks.Stopping

    def __init__(
        self,
        config: ResolvedConfig,
        on_progress: OnProgress | None,
        on_log: callbacks.OnLog | None,
        reuse: bool,
    ) -> None:
        self._reuse, self._hashes = reuse, config.hashes
        self._config, self._on_progress, self._on_log = config, on_progress, on_log
        self._folder, self._clock, self._stack = config.folder, config.clock, ExitStack()

    def is_finished(self) -> bool:
        """Another run in the folder is refused. Whatever writes asks again, under the lock."""
        folder, metrics = self._folder, None
        if hosts.is_lead():
            if folder.exists() and folder.read_metrics():
                model, version = self._config.settings.model, self._config.origin["format_version"]
                self._hashes = self._hashes | identity.encoder_hash_if_here(model, version)
            metrics = self._examine()
            other = folder.has_results() and provenance.describe_other_code(folder.read_config())
            if other:
                logger.warning("The run in %s was trained by %s.", folder.path, other)
        return bool(hosts.from_lead(bool(metrics)))

    def _examine(self) -> Metrics | None:
        """Refuse a folder that this command may not go on with. Gives its run's metrics, if any."""
        config, folder = self._config, self._folder
        identity.check_belongs_to(folder, config.stored_settings, self._hashes)
        if not folder.exists():
            return None
        stored = folder.read_config()
        if folder.has_results() and provenance.is_edited(stored) and not self._reuse:
            raise UserError(
                f"The source of icsl_jax has been edited since it trained the run in "
                f"{folder.path}. To train afresh, choose another --workdir or delete that folder. "
                "If the edit cannot change this run's results, give --reuse, or reuse=True in "
                "Python."
            )
        # Hashes tell the data apart, and this the tokens.
        if stored["format_version"] != config.origin["format_version"]:
            raise self._changed_meanwhile()
        return folder.read_metrics()

    def _changed_meanwhile(self) -> UserError:
        return UserError(
            f"The run in {self._folder.path} was replaced or deleted after this command began. "
            "Repeat the command."
        )

    @contextmanager
    def _holding(self) -> Iterator[Metrics | None]:
        """Lock the folder, and only then examine it: until now another command could change it."""
        with self._folder.locked():
            yield self._examine()

    @contextmanager
    def _holding_finished(self) -> Iterator[Metrics]:
        with self._holding() as metrics:
            if not metrics:
                raise self._changed_meanwhile()
            yield metrics

    @contextmanager
    def open(self, setup: TrainSetup) -> Iterator[Loop]:
        """Raises `FinishedMeanwhileError` on every host if nothing is left to train."""
        self._hashes = setup.hashes
        with self._stack as stack:
            metrics = hosts.is_lead() and stack.enter_context(self._holding())
            if hosts.from_lead(bool(metrics)):
                raise FinishedMeanwhileError
            if hosts.is_lead():
                announce(setup)
                self._write_config(setup)
            executor = stack.enter_context(closing(OrderedExecutor(self._clock)))
            yield Loop(setup, executor, setup.timeline, Sampler.of(setup.recipe, setup.feed))
        hosts.wait_for_all()

    def restore(self, loop: Loop, state: State) -> State:
        """Go back to the latest checkpoint, if there is one, and give the loop its callbacks."""
        if hosts.is_lead():
            state = self._restore_on_lead(loop, state)
        shared = hosts.from_lead((loop.step, loop.timeline.steps, loop.can_stop))
        loop.step, steps, loop.can_stop = int(shared[0]), int(shared[1]), bool(shared[2])
        loop.timeline = replace(loop.timeline, steps=steps)
        if loop.step and loop.sampler:
            loop.sampler.errors[:] = hosts.from_lead(loop.sampler.errors)
        return hosts.from_lead(state) if loop.step else state

    def _restore_on_lead(self, loop: Loop, state: State) -> State:
        folder, lines, best_epoch, notes = self._folder, b"", 0, Metrics()
        checkpoints = Checkpoints(folder.checkpoints, loop.setup.vocabulary.embeddings)
        best_weights = BestWeights(folder.checkpoints, loop.setup.vocabulary.embeddings)
        if step := latest_step(folder.checkpoints):
            logger.info("Resuming after step %d of %d.", step, loop.timeline.steps)
            state, notes = checkpoints.restore(step, state)
            loop.step, loop.tokens = step, int(notes["pieces"])
            lines, best_epoch = notes["log"].tobytes(), int(notes["best_epoch"])
            if "of_parts" in notes:
                batches, loop.records = json.loads(notes["of_parts"].tobytes())
                loop.batches = {loop.timeline.epoch_of(step): batches} if batches else {}
            # Other code may have made other examples, whose errors are then not known.
            if loop.sampler and np.shape(notes.get("errors", ())) == loop.sampler.errors.shape:
                loop.sampler.errors[:] = notes["errors"]
            self._clock.add({phase: float(notes[f"seconds.{phase}"]) for phase in PHASES})
        if best_epoch or not step:
            best_weights.settle(best_epoch)
        self._kept = kept = callbacks.KeepEpoch(loop, best_weights, best_epoch)
        board = folder.tensorboard if loop.setup.settings.train.tensorboard else None
        self._log = log = self._stack.enter_context(closing(Log(folder.log, lines, board)))
        self._stopping = stopping = callbacks.Stopping(loop, log, self._on_log)
        if "stopped" in notes or stopping.has_stalled():
            loop.timeline = replace(loop.timeline, steps=step)
        loop.callbacks = [
            callbacks.Logging(loop, log, self._on_progress),
            callbacks.Profiling(loop, folder.profile, self._stack),
            callbacks.DevScoring(loop, log),
            callbacks.Recording(loop),
            stopping,
            kept,
            callbacks.Checkpointing(loop, checkpoints, log, kept, stopping),
        ]
        return state

    def _write_config(self, setup: TrainSetup) -> None:
        config, folder = self._config, self._folder
        stored = folder.read_config() if folder.exists() else {}
        if not stored:
            if "given" not in config.origin:  # The settings are those of a run that has gone.
                raise self._changed_meanwhile()
            atomic.remove(folder.manifest.path)
            folder.manifest.record(dict.fromkeys([folder.config, folder.log]))
        if not latest_step(folder.checkpoints):
            stored |= provenance.record() | {
                "devices": [device.device_kind for device in jax.devices()],
                "precision": setup.precision,
                "hashes": setup.hashes | self._hashes_of_new_inputs(),
            }
        else:
            stored |= provenance.record_resuming(stored)
        directory = os.path.relpath(config.directory, folder.path.resolve())
        own = {"directory": directory} | asdict(config.stored_settings)
        # `own` wins, but a run that another command has begun meanwhile keeps its origin.
        atomic.write_json(folder.config, config.origin | own | stored | own)
        if config.method:
            config.method.write_copy(folder.path)

    def _hashes_of_new_inputs(self) -> dict[str, str]:
        """A method may have made a file that it will read from now on, such as a cache."""
        if not (method := self._config.method):
            return {}
        keys = flatten(asdict(self._config.settings))
        inputs = method.find_inputs({key: keys[key] for key in filter(is_method_key, keys)})
        return {each.name: each.sha256 for each in inputs if each.name not in self._config.hashes}

    def finish(self, loop: Loop) -> Metrics:
        """Save the kept epoch, check and score it, and write the report."""
        if not hosts.is_lead():
            return {}
        setup, folder, clock, epoch = loop.setup, self._folder, self._clock, self._kept.epoch
        stopped_by = None
        if loop.step < setup.timeline.steps:
            stopped_by = "train.patience" if self._stopping.has_stalled() else "on_log"
            logger.info("Stopped after step %d of %d.", loop.step, setup.timeline.steps)
        predictor, dev = save_model(setup, self._kept.take(self._log))

        metrics: Metrics = dict.fromkeys(("dev", "dev_not_in_train", "test", "test_not_in_train"))
        seconds = clock.step_seconds()
        metrics["train"] = {
            "utterances": len(self._config.splits.train),
            "steps": loop.step,
            "planned_steps": setup.timeline.steps,
            "stopped_by": stopped_by,
            "devices": jax.device_count(),
            "seconds": seconds,
            "tokens_per_second": loop.tokens / seconds,
            "best_epoch": epoch,
        }
        with clock.phase("saving"):
            # Its lines were appended without waiting for the disk.
            atomic.write_bytes(folder.log, self._log.content())
            files = {folder.epochs / f"{n}.jsonl": t for n, t in loop.records.items()}
            folder.manifest.write({p: text.encode() for p, text in files.items()}, ANOTHER_WORKDIR)
        log = self._log.read()
        metrics = write_results(self._config, predictor, metrics, log, ANOTHER_WORKDIR, dev)
        metrics["train"]["seconds_by_phase"] = clock.seconds()
        folder.write_metrics(metrics)
        folder.drop_checkpoints()
        return metrics

    def revisit(self, prepare: Callable[[ResolvedConfig], tuple[TrainSetup, State]]) -> Metrics:
        """A finished run's metrics, once it has its model and the scores of any new test sets."""
        folder = self._folder
        if hosts.is_lead():
            logger.info("The run in %s has already finished.", folder.path)
            if was_interrupted(metrics := folder.read_metrics() or {}):
                logger.warning("%s", describe_stop(metrics))
        must_rebuild = hosts.from_lead(hosts.is_lead() and self._can_rebuild_model())
        setup = prepare(self._config)[0] if must_rebuild else None
        if hosts.is_lead():
            if setup:
                self._rebuild_model(setup)
            self._score_new_test_sets()
            if self._on_log:
                for record in read_log(folder.log):
                    self._on_log(record)
        hosts.wait_for_all()
        if not hosts.is_lead():
            return {}
        if not (present := folder.read_metrics()):
            raise self._changed_meanwhile()
        return present

    def _score_new_test_sets(self) -> None:
        folder, config, method = self._folder, self._config, self._config.method
        if not config.settings.train.score_test:
            return
        if not unscored(folder.read_metrics() or {}, config.splits):
            return
        with self._holding_finished() as metrics:
            if not (names := unscored(metrics, config.splits)):
                return
            logger.info("Scoring %s with the saved model.", ", ".join(names))
            is_trusted = config.trust_code or (method and method.vouches_for(folder.model))
            predictor = load(folder.path, trust_code=bool(is_trusted))
            log, advice = read_log(folder.log), "leave the test set out"
            folder.write_metrics(write_results(config, predictor, metrics, log, advice))

    def _can_rebuild_model(self) -> bool:
        """Whether the run has lost its model, and still has the weights to make it from."""
        if model_folder.is_whole(self._folder.model):
            return False
        obstacle = None
        if not (self._folder.checkpoints / BEST).exists():
            obstacle = (
                "it has no checkpoints to rebuild that from. Delete the folder to train again"
            )
        elif contents(self._folder.model) - set(model_folder.WRITTEN):
            obstacle = "it holds other files. Move them out, and this command will rebuild it"
        if obstacle:
            logger.warning("Its model/ is missing or damaged, and %s.", obstacle)
        return obstacle is None

    def _rebuild_model(self, setup: TrainSetup) -> None:
        folder, card = self._folder, self._folder.model / CARD
        self._hashes = setup.hashes
        with self._holding_finished() as metrics:
            if not self._can_rebuild_model():
                return
            epoch = metrics["train"]["best_epoch"]
            params = BestWeights(folder.checkpoints, setup.vocabulary.embeddings).load(epoch)[0]
            kept_files = (CARD, *_calibration_files(folder.model))
            save_model(setup, KeptEpoch(epoch, params, metrics["dev"]), kept_files)
            if not card.exists():
                content = card_of(self._config, setup.spec, metrics)
                folder.manifest.write({card: content}, ANOTHER_WORKDIR)
        logger.info("Rebuilt %s from the checkpoints.", folder.model)


def _calibration_files(model: Path) -> tuple[str, ...]:
    """A description is calibrated for its own scope, so they stay together or not at all."""
    if model / SCOPE not in model_folder.files(model):
        return (DESCRIPTION,)
    try:
        read_tensors(model / SCOPE)
    except DamagedFileError:
        return ()
    return DESCRIPTION, SCOPE
