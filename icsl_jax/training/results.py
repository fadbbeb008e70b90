"""A run's predictions, report and model card, written alike at its end and for a later test set."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.custom_scores import CustomScores
from icsl_jax.metrics.evaluation import Scored
from icsl_jax.metrics.run_scoring import score_splits
from icsl_jax.model.spec import ModelSpec
from icsl_jax.report import places
from icsl_jax.report.backlinks import backlinks_in, with_backlinks
from icsl_jax.report.pages import card_table, model_card, run_report
from icsl_jax.report.repeating import how_to_repeat
from icsl_jax.storage.log import Record
from icsl_jax.storage.model_folder import CARD
from icsl_jax.storage.provenance import describe_other_code
from icsl_jax.system import atomic
from icsl_jax.training.resolve import ResolvedConfig

Metrics = dict[str, Any]


def write_results(
    config: ResolvedConfig,
    predictor: Predictor,
    stored: Metrics,
    log: Sequence[Record],
    advice: str,
    dev: Scored | None = None,
) -> Metrics:
    """Gives `stored` with the scores, for metrics.json. `advice` is for a file in the way."""
    folder, settings, typed = config.folder, config.settings, config.stored_settings
    old_page = folder.read_report()
    with config.clock.phase("scoring"):
        splits = places.with_typed_paths(config.splits, settings.data, typed.data)
        known = places.places_in(old_page)
        earlier = {
            name: splits.tests.get(name) or places.read_stored_set(folder, name, known)
            for name in stored.get("tests", {})
        }
        own = CustomScores.of(config.method, settings)
        found = score_splits(folder, predictor, splits, own, stored, earlier, dev)
    with config.clock.phase("saving"):
        name, metrics = folder.path.resolve().name, found.metrics
        other = describe_other_code(folder.read_config())
        repeat = how_to_repeat(name, typed, config.in_memory, metrics, other, config.trust_code)
        known = places.places_of({**earlier, **splits.tests})
        page = run_report(name, asdict(typed), metrics, log, found.analyses, repeat, known)
        page = with_backlinks(page, backlinks_in(old_page, folder.path))
        files = found.files | {folder.report: page.encode()}
        card = folder.model / CARD
        if not card.is_file() or folder.manifest.is_unedited(card):
            files[card] = card_of(config, predictor.spec, metrics)
        folder.manifest.write(files, advice)
        # A card that may have edits gets only our table.
        if card not in files and (old_table := card_table(stored)):
            new = card.read_bytes().replace(old_table.encode(), card_table(metrics).encode())
            atomic.write_bytes(card, new)
    return metrics


def card_of(config: ResolvedConfig, spec: ModelSpec, metrics: Metrics) -> bytes:
    return model_card(config.settings, spec, len(config.splits.train), metrics).encode()
