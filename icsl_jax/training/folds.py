"""Cross-validation: a run for each fold, and the scores of all their predictions together."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from icsl_jax.config.method_file import MethodFile, resolve_method
from icsl_jax.config.settings import Settings, flatten, make_settings
from icsl_jax.data.formats import read
from icsl_jax.data.loading import read_splits
from icsl_jax.errors import UserError
from icsl_jax.metrics.scores import compute_scores
from icsl_jax.report.progress import Progress
from icsl_jax.storage.identity import default_workdir, method_hash
from icsl_jax.storage.manifest import is_foreign, refuse_foreign
from icsl_jax.storage.run_folder import ANOTHER_WORKDIR, RunFolder
from icsl_jax.system import atomic
from icsl_jax.training.train import run

logger = logging.getLogger(__name__)
_METRICS = rb'\A\{\s*"test": \{[^}]*"slot_f1_strict":[^}]*\},\s*"folds": \['


def cross_validate(
    config: Mapping[str, Any],
    folds: int,
    workdir: str | None,
    on_progress: Callable[[Progress], None] | None,
    trust_code: bool,
) -> tuple[Path, dict[str, Any]]:
    """The folder, and what its metrics.json holds: `test` over all folds, and each one's scores."""
    if folds < 2:
        raise UserError(f"Cross-validation needs at least 2 folds, not {folds}.")
    config = flatten(config) | {"data.folds": folds, "train.score_test": True}
    settings, method = resolve_method(make_settings(config))
    place = Path(workdir) if workdir else _default_place(settings, method)
    is_earlier = _began_earlier(place)
    _check_can_write(RunFolder(place))
    each, gold, predicted = [], [], []
    for number in range(1, folds + 1):
        logger.info("Fold %d of %d", number, folds)
        folder, metrics = run(
            config | {"data.fold": number},
            place / f"fold-{number}",
            on_progress,
            trust_code,
            as_first_release=is_earlier,
        )
        if metrics:
            each.append(metrics["test"])
            gold_file, predicted_file = folder.records("test")
            gold += read(gold_file)
            predicted += read(predicted_file)
    if not each:  # Only the lead host has results.
        return place, {}
    metrics = {"test": compute_scores(gold, predicted), "folds": each}
    _check_can_write(RunFolder(place))
    atomic.write_json(RunFolder(place).metrics, metrics)
    return place, metrics


def _default_place(settings: Settings, method: MethodFile | None) -> Path:
    hashes = read_splits(settings.data).hashes() | method_hash(method)
    earlier = default_workdir(settings, {k: v for k, v in hashes.items() if k != "lookups"})
    return earlier if _began_earlier(earlier) else default_workdir(settings, hashes)


def _began_earlier(place: Path) -> bool:
    """The folds that are still to come must then be trained as the first was."""
    return RunFolder(place / "fold-1").is_of_earlier_format()


def _check_can_write(folder: RunFolder) -> None:
    if folder.exists():
        raise UserError(
            f"{folder.path} holds a single run. Choose another --workdir for the folds."
        )
    refuse_foreign([folder.metrics] * is_foreign(folder.metrics, _METRICS), ANOTHER_WORKDIR)
