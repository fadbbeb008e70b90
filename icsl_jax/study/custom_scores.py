"""The scores that a study takes from its methods. Every row gets them, so a base can be beaten."""

import math
from collections.abc import Sequence

from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError, suggest
from icsl_jax.metrics.custom_scores import CustomScores
from icsl_jax.metrics.scores import TITLES, Tallier, Tally
from icsl_jax.study.cells import CellData
from icsl_jax.study.design import Study


def find_custom_scores(study: Study, cell_data: CellData) -> Tallier:
    """Before any cell trains. A score must mean the same in each method that gives it."""
    wanted, known = [name for name in study.scores if name not in TITLES], list(TITLES)
    by_name: dict[str, CustomScores] = {}
    for cell in {cell.variant: cell for cell in study.cells}.values():
        own, splits = CustomScores.of(cell.method, cell.row.settings), cell_data.splits(cell)
        known += (scores := own.check(splits))
        for name in filter(scores.__contains__, wanted):
            first = by_name.setdefault(name, own)
            if not _are_equal(first.trial(splits).get(name), scores[name]):
                raise UserError(
                    f"The score {name} means something else in {cell.variant} than in an earlier "
                    "variant, so they cannot share a table. Give each meaning a name of its own."
                )
    for name in wanted:
        if name not in by_name:
            hint = suggest(name, list(dict.fromkeys(known)))
            raise UserError(f"there is no score {name}, and no method gives it. {hint}")

    def tallies(gold: Sequence[Utterance], predicted: Sequence[Utterance]) -> dict[str, Tally]:
        found = {own: own.tallies(gold, predicted) for own in set(by_name.values())}
        return {name: found[own][name] for name, own in by_name.items() if name in found[own]}

    return tallies


def _are_equal(first: float | None, second: float | None) -> bool:
    return first == second if first is None or second is None else math.isclose(first, second)
