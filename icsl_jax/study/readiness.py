"""Checks on a study's data and folders, made before any cell takes hours."""

from functools import cache

from icsl_jax.data.splits import load_splits
from icsl_jax.errors import UserError
from icsl_jax.settings import DataSettings
from icsl_jax.study.design import Study


def check_cells(study: Study) -> None:
    """Refuse data that lacks the study's split, and a folder that holds a run of other settings."""

    @cache
    def hashes(data: DataSettings) -> dict[str, str]:
        splits = load_splits(data)
        if not getattr(splits, study.split):
            raise UserError(
                f"{data.path or data.name} has no {study.split} set. Change the study's `split`."
            )
        return splits.hashes()

    for cell in study.cells:
        cell.run.check_belongs_to(cell.settings, hashes(cell.settings.data))
