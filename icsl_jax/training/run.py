"""A run's life in its folder: beginning, resuming, finishing, and being asked for again.

Every host calls these methods alike, and only the lead touches the folder.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any

import jax

from icsl_jax.config.settings import flatten, is_method_key
from icsl_jax.data.splits import content_hash
from icsl_jax.errors import UserError
from icsl_jax.inference.loading import load
from icsl_jax.metrics.own_scores import OwnScores
from icsl_jax.metrics.run_scoring import SplitScorer
from icsl_jax.model.spec import ModelSpec
from icsl_jax.report.pages import card_table, model_card, run_report
from icsl_jax.report.progress import OnProgress
from icsl_jax.report.repeating import how_to_repeat
from icsl_jax.storage import identity, model_folder, provenance
from icsl_jax.storage.checkpoints import BestWeights, Checkpoints
from icsl_jax.storage.log import Log, Record, read_log
from icsl_jax.storage.model_folder import CARD, DESCRIPTION
from icsl_jax.storage.run_folder import ANOTHER_WORKDIR, FORMAT_VERSION
from icsl_jax.storage.run_metrics import describe_stop, scored_splits, unscored, was_interrupted
from icsl_jax.system import atomic
from icsl_jax.system.atomic import contents
from icsl_jax.system.clock import PHASES, OrderedExecutor
from icsl_jax.training import callbacks, hosts
from icsl_jax.training.loop import Loop
from icsl_jax.training.resolve import ResolvedConfig
from icsl_jax.training.saving import KeptEpoch, save_model
from icsl_jax.training.setup import TrainSetup, announce
from icsl_jax.training.step import State

logger = logging.getLogger(__name__)
Metrics = dict[str, Any]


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
        self._reuse = reuse
        self._config, self._on_progress, self._on_log = config, on_progress, on_log
        self._folder, self._clock, self._stack = config.folder, config.clock, ExitStack()
        self._checkpoints = Checkpoints(config.folder.checkpoints)
        self._best_weights = BestWeights(config.folder.checkpoints)

    def is_finished(self) -> bool:
        """Another run in the folder is refused."""
        config, folder, metrics = self._config, self._folder, None
        if hosts.is_lead():
            metrics = folder.exists() and folder.read_metrics()
            encoder = identity.encoder_hash_if_here(config.settings.model) if metrics else {}
            identity.check_belongs_to(folder, config.stored_settings, config.hashes | encoder)
            if folder.has_results():
                self._check_code(folder.read_config())
        return bool(hosts.from_lead(bool(metrics)))

    def _check_code(self, stored: dict[str, Any]) -> None:
        path = self._folder.path
        if provenance.is_edited(stored) and not self._reuse:
            raise UserError(
                f"The source of icsl_jax has been edited since it trained the run in {path}. To "
                "train afresh, choose another --workdir or delete that folder. If the edit cannot "
                "change this run's results, give --reuse, or reuse=True in Python."
            )
        if other := provenance.describe_other_code(stored):
            logger.warning("The run in %s was trained by %s.", path, other)

    @contextmanager
    def open(self, setup: TrainSetup) -> Iterator[Loop]:
        with self._stack as stack:
            if hosts.is_lead():
                stack.enter_context(self._folder.locked())
                identity.check_belongs_to(self._folder, self._config.stored_settings, setup.hashes)
                announce(setup)
                self._write_config(setup)
            executor = stack.enter_context(closing(OrderedExecutor(self._clock)))
            yield Loop(setup, executor, setup.timeline)
        hosts.wait_for_all()

    def restore(self, loop: Loop, state: State) -> State:
        """Go back to the latest checkpoint, if there is one, and give the loop its callbacks."""
        if hosts.is_lead():
            state = self._restore_on_lead(loop, state)
        shared = hosts.from_lead((loop.step, loop.timeline.steps, loop.can_stop))
        loop.step, steps, loop.can_stop = int(shared[0]), int(shared[1]), bool(shared[2])
        loop.timeline = replace(loop.timeline, steps=steps)
        return hosts.from_lead(state) if loop.step else state

    def _restore_on_lead(self, loop: Loop, state: State) -> State:
        folder, lines, best_epoch, notes = self._folder, b"", 0, Metrics()
        if step := self._checkpoints.latest_step():
            logger.info("Resuming after step %d of %d.", step, loop.timeline.steps)
            state, notes = self._checkpoints.restore(step, state)
            loop.step, loop.tokens = step, int(notes["pieces"])
            lines, best_epoch = notes["log"].tobytes(), int(notes["best_epoch"])
            self._clock.add({phase: float(notes[f"seconds.{phase}"]) for phase in PHASES})
        if best_epoch or not step:
            self._best_weights.settle(best_epoch)
        self._kept = kept = callbacks.KeepEpoch(loop, self._best_weights, best_epoch)
        board = folder.tensorboard if loop.setup.settings.train.tensorboard else None
        self._log = log = self._stack.enter_context(closing(Log(folder.log, lines, board)))
        self._stopping = stopping = callbacks.Stopping(loop, log, self._on_log)
        if "stopped" in notes or stopping.has_stalled():
            loop.timeline = replace(loop.timeline, steps=step)
        loop.callbacks = [
            callbacks.Logging(loop, log, self._on_progress),
            callbacks.Profiling(loop, folder.profile, self._stack),
            callbacks.DevScoring(loop, log),
            stopping,
            kept,
            callbacks.Checkpointing(loop, self._checkpoints, log, kept, stopping),
        ]
        return state

    def _write_config(self, setup: TrainSetup) -> None:
        config, folder = self._config, self._folder
        stored = folder.read_config() if folder.exists() else {}
        if not stored:
            atomic.remove(folder.manifest.path)
            folder.manifest.record(dict.fromkeys([folder.config, folder.log]))
        if not self._checkpoints.latest_step():
            stored |= provenance.record() | {
                "devices": [device.device_kind for device in jax.devices()],
                "precision": setup.precision,
                "hashes": setup.hashes | self._hashes_of_new_inputs(),
            }
        else:
            stored |= provenance.record_resuming(stored)
        directory = os.path.relpath(config.directory, folder.path.resolve())
        own = config.origin | {"directory": directory} | asdict(config.stored_settings)
        atomic.write_json(folder.config, own | stored | own)  # `own` comes first, and wins.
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
        splits, settings = self._config.splits, self._config.settings
        stopped_by = None
        if loop.step < setup.timeline.steps:
            stopped_by = "train.patience" if self._stopping.has_stalled() else "on_log"
            logger.info("Stopped after step %d of %d.", loop.step, setup.timeline.steps)
        predictor, dev = save_model(setup, self._kept.take(self._log))

        metrics: Metrics = dict.fromkeys(("dev", "test", "test_not_in_train"))
        with clock.phase("scoring"):
            scorer = SplitScorer(folder, predictor, splits, setup.own_scores)
            if splits.dev:
                scorer.store("dev", metrics, dev)
            for name in unscored(metrics, splits) if settings.train.score_test else ():
                scorer.store(name, metrics)
        seconds = clock.step_seconds()
        metrics["train"] = {
            "utterances": len(splits.train),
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
            pages = {
                folder.report: self._report(metrics, self._log.read(), scorer),
                folder.model / CARD: self._card(setup.spec, metrics),
            }
            folder.manifest.write(pages, ANOTHER_WORKDIR)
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
            self._drop_leftover_checkpoints()
            self._score_new_test_sets()
            if self._on_log:
                for record in read_log(folder.log):
                    self._on_log(record)
        hosts.wait_for_all()
        return (hosts.is_lead() and folder.read_metrics()) or {}

    def _drop_leftover_checkpoints(self) -> None:
        """A kill may have come between the metrics and that. An older run keeps what it stored."""
        folder = self._folder
        is_current = self._config.origin["format_version"] == FORMAT_VERSION
        if is_current and folder.checkpoints.exists() and model_folder.is_whole(folder.model):
            with suppress(OSError):  # We may only be allowed to read it.
                folder.drop_checkpoints()

    def _score_new_test_sets(self) -> None:
        folder, splits, settings = self._folder, self._config.splits, self._config.settings
        if not settings.train.score_test or not unscored(folder.read_metrics() or {}, splits):
            return
        with folder.locked():
            metrics, card = folder.read_metrics() or {}, folder.model / CARD
            names, advice = unscored(metrics, splits), "leave the test set out"
            records = (path for name in names for path in folder.records(name))
            folder.manifest.check([folder.report, *records], advice)
            method = self._config.method
            is_trusted = self._config.trust_code or (method and method.vouches_for(folder.model))
            predictor = load(folder.path, trust_code=bool(is_trusted))
            old_table = card_table(metrics)
            scorer = SplitScorer(folder, predictor, splits, OwnScores(method, settings))
            for name in scored_splits(metrics):
                if name not in names:
                    scorer.analyse_stored(name)
            for name in names:
                old = metrics.get("test_hashes", {}).get(name)
                if old and old != content_hash(splits.tests[name]):
                    logger.warning("The test set %s has changed, so its scores are replaced.", name)
                logger.info("Scoring %s with the saved model.", name)
                scorer.store(name, metrics)
            report = self._report(metrics, read_log(folder.log), scorer)
            folder.manifest.write({folder.report: report}, advice)
            if folder.manifest.is_unedited(card) and card.is_file():
                folder.manifest.write({card: self._card(predictor.spec, metrics)}, advice)
            elif old_table and card.is_file():  # It may have edits, so only our table changes.
                new = card.read_bytes().replace(old_table.encode(), card_table(metrics).encode())
                atomic.write_bytes(card, new)
            folder.write_metrics(metrics)

    def _can_rebuild_model(self) -> bool:
        """Whether the run has lost its model, and still has the weights to make it from."""
        if model_folder.is_whole(self._folder.model):
            return False
        obstacle = None
        if not self._best_weights.path.exists():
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
        with folder.locked():
            metrics = folder.read_metrics() or {}
            epoch = metrics["train"]["best_epoch"]
            kept = KeptEpoch(epoch, self._best_weights.load(epoch)[0], metrics["dev"])
            save_model(setup, kept, (CARD, DESCRIPTION))
            if not card.exists():
                folder.manifest.write({card: self._card(setup.spec, metrics)}, ANOTHER_WORKDIR)
        logger.info("Rebuilt %s from the checkpoints.", folder.model)

    def _report(self, metrics: Metrics, log: list[Record], scorer: SplitScorer) -> bytes:
        config, name = self._config, self._folder.path.resolve().name
        settings, version = config.stored_settings, config.origin["format_version"]
        repeat = how_to_repeat(
            name, settings, config.in_memory, metrics, version, config.trust_code
        )
        return run_report(name, asdict(settings), metrics, log, scorer.analyses, repeat).encode()

    def _card(self, spec: ModelSpec, metrics: Metrics) -> bytes:
        config = self._config
        return model_card(config.settings, spec, len(config.splits.train), metrics).encode()
