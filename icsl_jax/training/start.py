"""The start of a run: what is refused, what is warned of, and what config.json records."""

import logging
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax

from icsl_jax.config.settings import Settings
from icsl_jax.data import audit, sources
from icsl_jax.data.splits import show_files
from icsl_jax.errors import UserError
from icsl_jax.metrics.evaluation import warn_of_unknown_labels
from icsl_jax.model.spec import Architecture
from icsl_jax.storage import identity, provenance
from icsl_jax.storage.run_folder import EARLIER_FORMAT, FORMAT_VERSION, RunFolder
from icsl_jax.system import atomic, hardware
from icsl_jax.training.experiment import Experiment

logger = logging.getLogger(__name__)
MOST_UNFAMILIAR = 0.2
MULTILINGUAL_VOCABULARY = 100_000
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def check_fits_encoder(settings: Settings, size: Architecture) -> None:
    frozen, system = settings.train.frozen_layers, settings.model.system
    if frozen and system != "bert":
        raise UserError(f"train.frozen_layers is for model.system=bert, not {system}. Leave it 0.")
    if frozen > size.num_hidden_layers:
        raise UserError(
            f"train.frozen_layers is {frozen}, but the encoder has {size.num_hidden_layers} layers."
        )
    if size.max_position_embeddings < settings.data.max_length:
        logger.info(
            "The encoder reads %d pieces at a time, so longer utterances are read in windows of "
            "that size.",
            size.max_position_embeddings,
        )


def finished_metrics(
    folder: RunFolder, settings: Settings, hashes: Mapping[str, str]
) -> dict[str, Any] | None:
    """The metrics, if this very run has finished in `folder`. Another run there is refused."""
    metrics = folder.read_metrics() if folder.exists() else None
    encoder = identity.encoder_hash_if_here(settings.model) if metrics else {}
    identity.check_belongs_to(folder, settings, {**hashes, **encoder})
    if metrics:
        logger.info("The run in %s has already finished.", folder.path)
        if not provenance.is_current(folder.read_config()):
            logger.warning(
                "The source of icsl_jax has changed since it was trained, so these scores are "
                "from other code. To train with today's, choose another --workdir."
            )
    return metrics


def record_start(
    folder: RunFolder, experiment: Experiment, hashes: Mapping[str, str], is_resumed: bool
) -> None:
    settings, method = experiment.settings, experiment.recipe.method
    if not is_resumed:
        config = {
            "format_version": EARLIER_FORMAT if experiment.as_first_release else FORMAT_VERSION,
            **asdict(settings),
            "commit": provenance.commit(),
            "sources": [provenance.SOURCE],
            "versions": provenance.versions(),
            "devices": [device.device_kind for device in jax.devices()],
            "cpu": hardware.cpu_name(),
            "precision": _precision(experiment),
            "hashes": hashes,
        }
        atomic.write_json(folder.config, config)
    elif provenance.SOURCE not in (sources := provenance.sources_of(folder.read_config())):
        logger.warning(
            "The source of icsl_jax has changed since this run began, so its result will mix the "
            "two. To train with today's alone, choose another --workdir."
        )
        sources = [*sources, provenance.SOURCE]
        atomic.write_json(folder.config, folder.read_config() | {"sources": sources})
    if method:
        atomic.write_bytes(folder.method, method.source)


def announce(experiment: Experiment, folder: RunFolder) -> None:
    settings, splits = experiment.settings, experiment.splits
    if (
        jax.default_backend() == "cpu"
        and hardware.nvidia_gpus()
        and os.environ.get("JAX_PLATFORMS") != "cpu"
    ):
        logger.warning(
            "This machine has an NVIDIA GPU, but JAX sees only the CPU. Run: pip install "
            '"jax[cuda12]" (or "jax[cuda13]").'
        )
    if settings.data.path and not sources.is_name(settings.data.path):
        show_files(splits.parts, Path(settings.data.path))
    for warning in audit.warnings(splits):
        logger.warning("%s", warning)
    if len(splits.dev) > len(splits.train) and settings.train.keep != "last":
        logger.warning(
            "Dev is larger than train, and chooses the epoch. For a fair result from few examples, "
            "set train.keep=last."
        )
    if splits.lookups and not settings.train.swapped_copies:
        logger.warning("The lookup tables are not used, since train.swapped_copies is 0.")
    _warn_of_unfamiliar_text(experiment)
    scored = [*splits.dev, *splits.test] if settings.train.score_test else splits.dev
    warn_of_unknown_labels(experiment.spec.labels, scored)
    logger.info(
        "Training from %s on %d utterances for %d steps, on %d x %s in %s. Run folder: %s",
        settings.model.starting_point,
        len(splits.train),
        experiment.timeline.steps,
        jax.device_count(),
        jax.local_devices()[0].device_kind,
        _precision(experiment),
        folder.path,
    )


def _warn_of_unfamiliar_text(experiment: Experiment) -> None:
    train, network = experiment.splits.train, experiment.spec.network
    unfamiliar = experiment.spec.aligner.unfamiliarity(train[:: 1 + len(train) // 2000])
    is_multilingual = network.architecture.vocab_size > MULTILINGUAL_VOCABULARY
    if unfamiliar > MOST_UNFAMILIAR and network.system != "intent_gating" and not is_multilingual:
        logger.warning(
            "The encoder's tokenizer lacks %.0f%% of train's words, or spells them in fragments. "
            "If the text is not English, use --config.model.encoder=%s",
            100 * unfamiliar,
            MULTILINGUAL_ENCODER,
        )


def _precision(experiment: Experiment) -> str:
    return "bfloat16" if experiment.recipe.model.bfloat16 else "float32"
