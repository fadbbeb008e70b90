"""The end of a run: save the kept epoch, check and score it, and write the report."""

import logging
import math
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import jax

from icsl_jax.config.settings import Settings
from icsl_jax.data.splits import Splits
from icsl_jax.errors import UserError
from icsl_jax.inference.loading import load, load_jax
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.evaluation import Scored, score_results
from icsl_jax.metrics.run_scoring import SplitScorer
from icsl_jax.metrics.scores import Scores
from icsl_jax.report.card import model_card
from icsl_jax.report.pages import write_run_report
from icsl_jax.storage import model_folder
from icsl_jax.storage.checkpoints import BestWeights
from icsl_jax.storage.log import read_log
from icsl_jax.storage.manifest import PAGE, is_foreign, refuse_foreign
from icsl_jax.storage.run_folder import RunFolder, scored_splits, scores_on, unscored
from icsl_jax.system import atomic
from icsl_jax.system.clock import Clock
from icsl_jax.system.scratch import contents
from icsl_jax.training.experiment import Experiment
from icsl_jax.training.fitting import fit_spec
from icsl_jax.training.monitor import Monitor

logger = logging.getLogger(__name__)
_TOLERANCES = {
    "intent_loss": 1e-4,
    "slot_loss": 1e-4,
    # A run may end on other hardware than scored its best epoch, where a near tie can flip.
    **dict.fromkeys(("intent_accuracy", "slot_f1", "sentence_accuracy"), 0.005),
}


def finish(experiment: Experiment, monitor: Monitor, clock: Clock) -> dict[str, Any]:
    folder, splits, epoch = monitor.folder, experiment.splits, monitor.best_epoch
    logged = monitor.log.epochs[epoch - 1]["dev"]
    predictor, dev = _save_model(experiment, folder, epoch, logged, clock)

    metrics: dict[str, Any] = dict.fromkeys(("dev", "test", "test_not_in_train"))
    with clock.phase("scoring"):
        scorer = SplitScorer(folder, predictor, splits, experiment.settings.model.task)
        if splits.dev:
            scorer.store("dev", metrics, dev)
        for name in unscored(metrics, splits) if experiment.settings.train.score_test else ():
            scorer.store(name, metrics)

    seconds = clock.step_seconds()
    metrics["train"] = {
        "utterances": len(splits.train),
        "steps": monitor.steps_done,
        "devices": jax.device_count(),
        "seconds": seconds,
        "tokens_per_second": monitor.pieces / seconds,
        "best_epoch": epoch,
    }
    with clock.phase("saving"):
        # Its lines were appended without waiting for the disk.
        atomic.write_bytes(folder.log, monitor.log.content())
        settings = asdict(experiment.settings)
        write_run_report(folder.report, settings, metrics, monitor.log.read(), scorer.analyses)
        _write_card(experiment, folder, metrics)
    metrics["train"]["seconds_by_phase"] = clock.seconds()
    atomic.write_json(folder.metrics, metrics)
    return metrics


def add_test_scores(folder: RunFolder, settings: Settings, splits: Splits) -> None:
    """Score the test sets that a finished run has not, with its saved model."""
    if not settings.train.score_test or not unscored(folder.read_metrics() or {}, splits):
        return
    with folder.locked():
        refuse_foreign([folder.report] * is_foreign(folder.report, PAGE), "leave the test set out")
        metrics, card = folder.read_metrics() or {}, folder.model / model_folder.CARD
        # The only code in this folder is the method file that the run has been checked against.
        predictor = load(folder.path, trust_code=True)
        card_for = partial(model_card, settings, predictor.spec, len(splits.train))
        is_as_written = card.is_file() and card.read_bytes() == card_for(metrics).encode()
        scorer, names = (
            SplitScorer(folder, predictor, splits, settings.model.task),
            unscored(metrics, splits),
        )
        for name in scored_splits(metrics):
            if name not in names:
                scorer.analyse_stored(name)
        for name in names:
            if scores_on(metrics, name):
                logger.warning("The test set %s has changed, so its scores are replaced.", name)
            logger.info("Scoring %s with the saved model.", name)
            scorer.store(name, metrics)
        write_run_report(
            folder.report, asdict(settings), metrics, read_log(folder.log), scorer.analyses
        )
        if is_as_written:
            atomic.write_text(card, card_for(metrics))
        atomic.write_json(folder.metrics, metrics)


def can_rebuild_model(folder: RunFolder) -> bool:
    """Whether a finished run has lost its model, and still has the weights to make it from."""
    if model_folder.is_whole(folder.model):
        return False
    obstacle = None
    if not BestWeights(folder.checkpoints).path.exists():
        obstacle = "it has no checkpoints to rebuild that from. Delete the folder to train again"
    elif contents(folder.model) - set(model_folder.WRITTEN):
        obstacle = "it holds other files. Move them out, and this command will rebuild it"
    if obstacle:
        logger.warning("Its model/ is missing or damaged, and %s.", obstacle)
    return obstacle is None


def rebuild_model(experiment: Experiment, folder: RunFolder, metrics: Mapping[str, Any]) -> None:
    with folder.locked():
        _save_model(experiment, folder, metrics["train"]["best_epoch"], metrics["dev"], Clock())
        _write_card(experiment, folder, metrics)
    logger.info("Rebuilt %s from the checkpoints.", folder.model)


def _save_model(
    experiment: Experiment, folder: RunFolder, epoch: int, expected: Scores | None, clock: Clock
) -> tuple[Predictor, Scored]:
    """The model as its files load, and its dev results. It appears only if they are as expected."""
    settings = experiment.settings
    with clock.phase("saving"), atomic.replacing(folder.model) as scratch:
        params = experiment.vocabulary.expand(BestWeights(folder.checkpoints).load(epoch)[0])
        model_folder.write_model(
            scratch, experiment.spec, params, settings, experiment.recipe.method
        )
        del params
        with clock.phase("scoring"):
            # The only code in this folder is the method file that the run is already running.
            runner = load_jax(scratch, model_folder.read_spec(scratch), trust_code=True)
            spec, read = fit_spec(experiment, runner)
            model_folder.write_description(scratch, spec, settings)
            predictor = Predictor(model_folder.read_spec(scratch), runner)
            scored = score_results(predictor, read)
        if expected:
            _check_repeats(scored[0], expected, epoch, folder)
    return predictor, scored


def _check_repeats(scores: Scores, expected: Scores, epoch: int, folder: RunFolder) -> None:
    for name, tolerance in _TOLERANCES.items():
        now, then = scores[name] or 0, expected[name] or 0
        if not math.isclose(now, then, rel_tol=1e-3, abs_tol=tolerance):
            raise UserError(
                f"The saved model does not repeat the dev scores of epoch {epoch}: {name} was "
                f"{then:.4f}, and is now {now:.4f}. It was not kept. Either the code has changed "
                "since that epoch, or the network depends on something that is not among its "
                f"parameters. Mend that, and delete {folder.path} to train again."
            )


def _write_card(experiment: Experiment, folder: RunFolder, metrics: Mapping[str, Any]) -> None:
    card = model_card(experiment.settings, experiment.spec, len(experiment.splits.train), metrics)
    atomic.write_text(folder.model / model_folder.CARD, card)
