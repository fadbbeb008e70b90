"""The end of a run: save the kept epoch, score it, and write the report."""

from dataclasses import asdict, replace
from itertools import compress
from typing import Any

from icsl_jax import atomic
from icsl_jax.data.splits import Splits
from icsl_jax.evaluation import evaluate
from icsl_jax.inference.loading import load
from icsl_jax.inference.predictor import Predictor
from icsl_jax.inference.runner import JaxRunner
from icsl_jax.inference.saved_model import CARD, save_model
from icsl_jax.metrics.mistakes import analyse, slot_values
from icsl_jax.metrics.scores import score
from icsl_jax.model.joint import make_model
from icsl_jax.report.card import model_card
from icsl_jax.report.pages import write_run_report
from icsl_jax.training.calibration import calibrate
from icsl_jax.training.clock import Clock
from icsl_jax.training.job import Job
from icsl_jax.training.recorder import Recorder


def finish(
    job: Job, splits: Splits, recorder: Recorder, clock: Clock, devices: int
) -> dict[str, Any]:
    folder = recorder.folder
    with clock.phase("saving"):
        params, epoch = recorder.checkpoints.best()
        params = job.used_rows.expand(params)
    with clock.phase("scoring"):
        raw = Predictor(job.spec, JaxRunner(make_model(job.spec), params))
        calibration = calibrate(raw, splits.dev, job.settings.data.out_of_scope_share)
    with clock.phase("saving"):
        spec = replace(job.spec, calibration=calibration)
        save_model(folder.model, spec, params, asdict(job.settings))
        del params, raw

    metrics: dict[str, Any] = dict.fromkeys(("dev", "test", "test_not_in_train"))
    analyses, seen_values = {}, slot_values(splits.train)
    with clock.phase("scoring"):
        # The scores come from the files that will be shipped, not from what is in memory.
        predictor = load(folder.model)
        for name, gold in (("dev", splits.dev), ("test", splits.test)):
            if not gold:
                continue
            metrics[name], predictions = evaluate(predictor, gold)
            analyses[name] = analyse(gold, predictions, seen_values)
            for place, records in ((folder.predictions, predictions), (folder.gold, gold)):
                atomic.write_json_lines(
                    place / f"{name}.jsonl", (record.to_dict() for record in records)
                )
            if name == "test":
                is_new = [not repeated for repeated in splits.test_is_in_train()]
                metrics["test_not_in_train"] = score(
                    *(list(compress(side, is_new)) for side in (gold, predictions))
                )

    seconds = clock.step_seconds()
    metrics["train"] = {
        "steps": job.steps,
        "devices": devices,
        "seconds": seconds,
        "tokens_per_second": recorder.pieces / seconds,
        "best_epoch": epoch,
    }
    with clock.phase("saving"):
        write_run_report(
            folder.report, asdict(job.settings), metrics, recorder.log.read(), analyses
        )
        card = model_card(job.settings, spec.labels, len(splits.train), metrics)
        atomic.write_text(folder.model / CARD, card)
    metrics["train"]["seconds_by_phase"] = clock.seconds()
    atomic.write_json(folder.metrics, metrics)
    return metrics
