"""How far each of a study's cells has come, and checks on them before any takes hours."""

import logging
import shlex
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from icsl_jax.config.keys import DataSettings, Settings
from icsl_jax.data.loading import draw_splits, read_splits
from icsl_jax.data.splits import Splits
from icsl_jax.errors import UserError, raise_problems, suggest
from icsl_jax.model.encoders.pretrained import check_encoder
from icsl_jax.storage import identity, provenance
from icsl_jax.storage.origin import new_origin, origin_of, with_origin
from icsl_jax.storage.run_folder import find_model
from icsl_jax.storage.run_metrics import unscored
from icsl_jax.study.design import Cell, Study
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)


class CellData:
    """The cells' data, each read once."""

    def __init__(self) -> None:
        read = cache(read_splits)

        @cache
        def whole_of(data: DataSettings) -> Splits:
            return read(replace(data, shots=0, fraction=1.0))

        @cache
        def load(data: DataSettings, seed: int, **origin: Any) -> tuple[Splits, dict[str, str]]:
            whole = whole_of(data)
            splits = draw_splits(with_origin(whole, origin), data, seed)
            return splits, splits.hashes() | identity.pool_hash(whole, data)

        @cache
        def teacher_hashes(settings: Settings) -> dict[str, str]:
            try:
                return identity.teacher_hashes(settings)
            except UserError as error:  # The cells that have finished do without it.
                logger.warning("The teacher's inputs were not checked for changes: %s", error)
                return {}

        self._load, self._whole_of, self._teacher_hashes = load, whole_of, teacher_hashes
        self._new_origin = cache(lambda settings: new_origin(settings, whole_of(settings.data)))
        self._encoder_hash = cache(identity.encoder_hash_if_here)

    def hashes(self, cell: Cell) -> dict[str, str]:
        """Of its data and its method."""
        splits, hashes = self._of(cell)
        return hashes | identity.method_hashes(cell.method, splits)

    def splits(self, cell: Cell) -> Splits:
        return self._of(cell)[0]

    def all_hashes(self, cell: Cell) -> dict[str, str]:
        """With those of its encoder and teacher, if it has a run to hold them against."""
        if not cell.run.exists() or cell.waits:
            return self.hashes(cell)
        teacher = self._teacher_hashes(replace(cell.settings, seed=0))
        encoder = self._encoder_hash(cell.settings.model, cell.run.read_config()["format_version"])
        return self.hashes(cell) | encoder | teacher

    def lines_in_train(self, cell: Cell, split: str) -> list[int]:
        """A run also knows its earlier stages' lines, but a cell that has failed has none."""
        stored = cell.run.read_lines_in_train().get(split, [])
        return [*stored, *self.splits(cell).lines_in_train(split)]

    def scored_sets(self, cell: Cell) -> list[str]:
        """Its study's split, if the data has that, and on test the named sets too."""
        splits = self.splits(cell)
        own = [cell.split] if splits.parts[cell.split] else []
        return [*own, *splits.tests] if cell.split == "test" else own

    def state(self, cell: Cell) -> str:
        if not (metrics := cell.run.read_metrics()):
            return "cut off" if cell.run.exists() else "new"
        lacks_scores = cell.split == "test" and unscored(metrics, self.splits(cell))
        return "to score" if lacks_scores else "finished"

    def is_finished(self, cell: Cell) -> bool:
        return self.state(cell) == "finished"

    def _of(self, cell: Cell) -> tuple[Splits, dict[str, str]]:
        settings, run = cell.row.settings, cell.run
        if cell.earlier and not cell.waits:
            settings = cell.settings
        elif cell.earlier:
            settings = replace(settings, model=replace(settings.model, start_from=""))
        whole = self._whole_of(settings.data)
        origin = origin_of(run.read_config(), whole) if run.exists() else self._new_origin(settings)
        return self._load(settings.data, cell.seed if settings.data.is_sampled else 0, **origin)


def find_rerun(study: Study, names: Collection[str]) -> set[str]:
    """The rows that `--rerun` means. A name that is no row's is a system's, on every data set.

    The rows that start from those come with them.
    """
    rows, found = {cell.variant: cell.row for cell in study.cells}, set()
    for name in names:
        meant = {name} if name in rows else {r.name for r in rows.values() if r.system == name}
        if not meant:
            known = list(dict.fromkeys([*(row.system for row in rows.values()), *rows]))
            raise UserError(f"--rerun: the study has no variant {name}. {suggest(name, known)}")
        found |= meant
    for cell in sorted(study.cells, key=lambda cell: cell.stage):
        if cell.earlier and cell.earlier.variant in found:
            found.add(cell.variant)
    return found


def check_encoders(cells: Iterable[Cell]) -> None:
    """Refuse what the cells could not start from, without fetching any weights."""
    problems = []
    for model, variant in {
        cell.settings.model: cell.variant for cell in cells if not cell.earlier
    }.items():
        try:
            if model.start_from:
                find_model(model.start_from)
            elif model.system != "intent_gating":
                check_encoder(model.encoder)
        except UserError as error:
            problems.append(f"{variant}: {error}")
    raise_problems(problems)


def check_cells(study: Study, cell_data: CellData, rerun: Collection[str], reuse: bool) -> None:
    """Refuse data that lacks a split that the study scores, and a folder that holds another run.

    The variants in `rerun` are about to be trained afresh, so their runs may differ.
    """
    for cell in study.cells:
        if not cell_data.scored_sets(cell):
            title = cell.settings.data.title
            raise UserError(f"{title} has no {study.split} set. Change the study's `split`.")
        if study.choose and not cell_data.scored_sets(replace(cell, split="test")):
            raise UserError(f"{cell.settings.data.title} has no test set. Leave out `choose`.")

    different, edited = [], []
    for cell in study.cells:
        if cell.variant in rerun and cell.run.exists():
            cell.run.check_can_clear(cell.settings.train, with_method=bool(cell.method))
        elif identity.differences(cell.run, cell.settings, cell_data.all_hashes(cell)):
            different.append(cell)
        else:
            settings = cell.settings
            cell.run.check_can_write(
                settings.train, bool(cell.method), bool(settings.data.label_sets)
            )
            if not reuse and _has_results_from_before_an_edit(cell):
                edited.append(cell)
    if different:
        cell, flags = different[0], _rerun_flags([*different, *edited])
        advice = f"To train every cell that differs afresh, add: {flags}"
        identity.check_belongs_to(cell.run, cell.settings, cell_data.all_hashes(cell), advice)
    if edited:
        raise UserError(
            f"The source of icsl_jax has been edited since it trained {len(edited)} of the cells. "
            "If the edit cannot change their results, give --reuse, and their rows will be "
            f"marked. To train them afresh, add: {_rerun_flags(edited)}"
        )


def _has_results_from_before_an_edit(cell: Cell) -> bool:
    return cell.run.has_results() and provenance.is_edited(cell.run.read_config())


def discard_outdated(cells: Iterable[Cell], cell_data: CellData) -> None:
    """Of what an earlier `--rerun` left unfinished, only the work of the present code goes on."""
    for cell in cells:
        if not cell.run.exists():
            continue
        with cell.run.locked():  # First, or another command could put a present run there.
            differs = identity.differences(cell.run, cell.settings, cell_data.all_hashes(cell))
            if differs or (cell.run.exists() and provenance.other_versions(cell.run.read_config())):
                atomic.remove(cell.run.path)


def changed_meanwhile(cell: Cell, cell_data: CellData, reuse: bool) -> str:
    """What was edited between the study's checks and this cell's training, if anything."""
    found = identity.differences(cell.run, cell.settings, cell_data.hashes(cell))
    if not reuse and _has_results_from_before_an_edit(cell):
        found.append("the source of icsl_jax has been edited")
    return f"while the study ran, {' and '.join(found)}. Repeat the command." if found else ""


def _rerun_flags(cells: Collection[Cell]) -> str:
    return " ".join(dict.fromkeys(f"--rerun {shlex.quote(cell.variant)}" for cell in cells))
