"""A whole run: check, train or resume, save the best epoch, and score it."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax

from icsl_jax import hardware, provenance
from icsl_jax.data import audit
from icsl_jax.data.splits import Splits, load_splits
from icsl_jax.errors import UserError, require_extra
from icsl_jax.evaluation import warn_of_unknown_labels
from icsl_jax.progress import Progress
from icsl_jax.run_folder import RunFolder, default_workdir, fingerprint
from icsl_jax.settings import Settings, make_settings
from icsl_jax.training import devices, hosts
from icsl_jax.training.clock import Clock
from icsl_jax.training.finish import finish
from icsl_jax.training.job import Job, prepare
from icsl_jax.training.loop import Loop
from icsl_jax.training.optimizer import initial_state
from icsl_jax.training.origin import find_origin
from icsl_jax.training.recorder import Recorder
from icsl_jax.training.step import State
from icsl_jax.training.suited import suit
from icsl_jax.training.teacher import teaching_hashes

logger = logging.getLogger(__name__)
MOST_UNFAMILIAR = 0.2
MULTILINGUAL_VOCABULARY = 100_000
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def train(
    config: Mapping[str, Any],
    workdir: str | os.PathLike[str] | None = None,
    *,
    on_progress: Callable[[Progress], None] | None = None,
) -> dict[str, Any]:
    """Train as `config` says, and return what the run's metrics.json holds.

    Where `config` leaves out the encoder, epochs or rate, they are chosen to suit the data.
    An unfinished run in `workdir` is resumed, and a finished one only read. Of several hosts the
    first returns the metrics, and the others an empty dict.
    """
    return run(config, workdir, on_progress)[1]


def run(
    config: Mapping[str, Any],
    workdir: str | os.PathLike[str] | None,
    on_progress: Callable[[Progress], None] | None,
) -> tuple[RunFolder, dict[str, Any]]:
    clock = Clock()
    with clock.phase("preparing"):
        splits = load_splits(make_settings(config).data)
        hashes = splits.hashes()
    settings = suit(config, len(splits.train))
    with clock.phase("preparing"):
        hashes |= teaching_hashes(settings)
        splits = splits.for_task(settings.model.task)
    _check_can_train(settings, splits)
    folder = RunFolder(default_workdir(settings, hashes) if workdir is None else Path(workdir))
    metrics = None
    if hosts.is_lead():
        folder.check_belongs_to(settings, hashes)
        metrics = folder.read_metrics()
    if hosts.from_lead(metrics is not None):
        logger.info("The run in %s has already finished.", folder.path)
        return folder, metrics or {}

    origin = find_origin(settings, splits.train)
    hashes["encoder"] = origin.sha256
    hosts.check_agreement(fingerprint(settings, hashes) + f"{settings.train.accumulation:8}")
    job, params = prepare(settings, splits, origin, clock)
    correction = settings.train.adam_bias_correction
    state = State(params, initial_state(params, correction, job.model.frozen, job.tag_parts))
    del params, origin

    with ExitStack() as stack:
        recorder = None
        if hosts.is_lead():
            stack.enter_context(folder.locked())
            folder.check_belongs_to(settings, hashes)
            if not folder.exists():
                folder.write_config(settings, _facts(job, hashes))
            _announce(job, splits, folder)
            recorder = Recorder(job, splits.dev, folder, clock, on_progress)
            stack.callback(recorder.log.close)
            state = recorder.resume(state)
        if steps_done := int(hosts.from_lead(recorder.steps_done if recorder else 0)):
            state = hosts.from_lead(state)
        with devices.explaining_out_of_memory():
            state = devices.replicate(state)
            Loop(job, recorder, clock).run(state, steps_done)
        del state
        hardware.release_freed_memory()
        metrics = finish(job, splits, recorder, clock, jax.device_count()) if recorder else {}
    hosts.wait_for_all()
    return folder, metrics


def _check_can_train(settings: Settings, splits: Splits) -> None:
    if not any(utterance.intent or utterance.slots for utterance in splits.train):
        raise UserError(
            f"{splits.train[0].file} has no labels to learn for model.task={settings.model.task}. "
            'Give its records an "intent" or "slots".'
        )
    if settings.train.tensorboard:
        require_extra("tensorboard", "tensorboardX")


def _announce(job: Job, splits: Splits, folder: RunFolder) -> None:
    if (
        jax.default_backend() == "cpu"
        and hardware.nvidia_gpus()
        and os.environ.get("JAX_PLATFORMS") != "cpu"
    ):
        logger.warning(
            "This machine has an NVIDIA GPU, but JAX sees only the CPU. Run: pip install "
            '"jax[cuda12]" (or "jax[cuda13]").'
        )
    for warning in audit.warnings(splits):
        logger.warning("%s", warning)
    _warn_of_unfamiliar_text(job, splits)
    warn_of_unknown_labels(job.spec.labels, [*splits.dev, *splits.test])
    logger.info(
        "Training from %s on %d utterances for %d steps, on %d x %s in %s. Run folder: %s",
        job.settings.model.starting_point,
        len(splits.train),
        job.steps,
        jax.device_count(),
        jax.local_devices()[0].device_kind,
        _precision(job),
        folder.path,
    )


def _warn_of_unfamiliar_text(job: Job, splits: Splits) -> None:
    sample = splits.train[:: 1 + len(splits.train) // 2000]
    share = job.spec.aligner.unfamiliarity(sample)
    is_multilingual = job.spec.architecture.vocab_size > MULTILINGUAL_VOCABULARY
    if share > MOST_UNFAMILIAR and job.spec.system != "intent_gating" and not is_multilingual:
        logger.warning(
            "The encoder's tokenizer lacks %.0f%% of train's words, or spells them in fragments. "
            "If the text is not English, use --config.model.encoder=%s",
            100 * share,
            MULTILINGUAL_ENCODER,
        )


def _facts(job: Job, hashes: Mapping[str, str]) -> dict[str, Any]:
    return {
        "commit": provenance.commit(),
        "versions": provenance.versions(),
        "devices": [device.device_kind for device in jax.devices()],
        "cpu": hardware.cpu_name(),
        "precision": _precision(job),
        "hashes": hashes,
    }


def _precision(job: Job) -> str:
    return "bfloat16" if job.model.bfloat16 else "float32"
