"""Cross-validation: a run for each fold, and the scores of all their predictions together."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from icsl_jax.data.sources import read
from icsl_jax.errors import UserError
from icsl_jax.metrics.custom_scores import CustomScores
from icsl_jax.report.progress import OnProgress
from icsl_jax.storage import migrations
from icsl_jax.storage.manifest import Manifest
from icsl_jax.storage.run_folder import ANOTHER_WORKDIR, RunFolder
from icsl_jax.system import atomic
from icsl_jax.training.resolve import resolve_config
from icsl_jax.training.train import run_training

logger = logging.getLogger(__name__)


def cross_validate(
    config: Mapping[str, Any],
    folds: int,
    workdir: str | None,
    on_progress: OnProgress | None,
    trust_code: bool,
    reuse: bool,
) -> tuple[Path, dict[str, Any]]:
    """The folder, and what its metrics.json holds: `test` over all folds, and each one's scores."""
    if folds < 2:
        raise UserError(f"Cross-validation needs at least 2 folds, not {folds}.")
    config = {**config, "data.folds": folds, "train.score_test": True}
    first, place, each, gold, predicted = None, workdir, [], [], []
    for number in range(1, folds + 1):
        logger.info("Fold %d of %d", number, folds)
        # The first fold's settings serve all, so that the scores are of one recipe.
        keys, name = config | {"data.fold": number}, f"fold-{number}"
        fold = resolve_config(keys, place, None, trust_code, subfolder=name, like=first)
        first, folder = first or fold, RunFolder(fold.folder.path.parent)
        place, manifest = str(folder.path), Manifest(folder.path, migrations.folds_files)
        _check_can_write(folder, manifest)
        if metrics := run_training(fold, on_progress, reuse=reuse):
            each.append(metrics["test"])
            gold_file, predicted_file = fold.folder.records("test")
            gold += read(gold_file)
            predicted += read(predicted_file)
    if not each:  # Only the lead host has results.
        return folder.path, {}
    scores = CustomScores.of(fold.method, fold.settings).with_usual(gold, predicted)
    metrics = {"test": scores, "folds": each}
    with folder.locked():
        _check_can_write(folder, manifest)  # A single run may have begun there meanwhile.
        manifest.write({folder.metrics: atomic.json_text(metrics).encode()}, ANOTHER_WORKDIR)
    return folder.path, metrics


def _check_can_write(folder: RunFolder, manifest: Manifest) -> None:
    if folder.exists():
        raise UserError(
            f"{folder.path} holds a single run. Choose another --workdir for the folds."
        )
    manifest.check([folder.metrics], ANOTHER_WORKDIR)
