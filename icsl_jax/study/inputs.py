"""The data of a study's cells, each read once, and how far each cell has come."""

from dataclasses import replace
from functools import cache

from icsl_jax.config.settings import DataSettings
from icsl_jax.data.loading import draw_splits, read_splits
from icsl_jax.data.splits import Splits
from icsl_jax.storage.run_folder import unscored
from icsl_jax.study.design import Cell


class Inputs:
    def __init__(self) -> None:
        read = cache(read_splits)

        @cache
        def load(data: DataSettings, seed: int) -> tuple[Splits, dict[str, str]]:
            splits = draw_splits(read(replace(data, shots=0, fraction=1.0)), data, seed)
            return splits, splits.hashes()

        self._load = load

    def hashes(self, cell: Cell) -> dict[str, str]:
        return self._of(cell)[1]

    def scored_sets(self, cell: Cell) -> list[str]:
        """Its study's split, if the data has that, and on test the named sets too."""
        splits = self._of(cell)[0]
        own = [cell.split] if splits.parts[cell.split] else []
        return [*own, *splits.tests] if cell.split == "test" else own

    def state(self, cell: Cell) -> str:
        if not (metrics := cell.run.read_metrics()):
            return "cut off" if cell.run.exists() else "new"
        lacks_scores = cell.split == "test" and unscored(metrics, self._of(cell)[0])
        return "to score" if lacks_scores else "finished"

    def is_finished(self, cell: Cell) -> bool:
        return self.state(cell) == "finished"

    def _of(self, cell: Cell) -> tuple[Splits, dict[str, str]]:
        data = cell.row.settings.data
        return self._load(data, cell.seed if data.is_sampled else 0)
