"""A study's results as plain data: all that its tables need, and none of the data's text."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

from icsl_jax.metrics.paired import holm
from icsl_jax.metrics.scores import Tallier, totals
from icsl_jax.storage import provenance
from icsl_jax.storage.sharing import shared_hashes, without_paths
from icsl_jax.study.cells import CellData
from icsl_jax.study.comparison import ScoredRun, Side, check_one_recipe, differences, read_scored
from icsl_jax.study.design import Cell, Study
from icsl_jax.study.grid import data_title

FORMAT_VERSION = 1
Results = dict[str, Any]
_PROVENANCE = ("sources", "commit", "versions", "devices", "cpu", "precision")


def collect(study: Study, cell_data: CellData, failed: Collection[str], own: Tallier) -> Results:
    """`failed` has the names of the cells that did not finish."""
    groups = {name: list(cells) for name, cells in groupby(study.cells, lambda cell: cell.variant)}
    places = _places(study, cell_data, {name: cells[0] for name, cells in groups.items()})
    variants = Results()
    # By a base and a scored set: the runs of each row that has that base.
    peers: dict[tuple[str, str], dict[str, Side]] = defaultdict(dict)
    # So that they can be compared, all rows of one base leave out the lines that any has seen.
    seen: dict[tuple[str, str], set[int]] = defaultdict(set)
    for name, cells in groups.items():
        finished, row = [cell for cell in cells if cell.name not in failed], cells[0].row
        splits, (base, data) = cell_data.scored_sets(cells[0]), places[name]
        for split in splits:
            peers[base, split][name] = [read_scored(c.run, split, own=own) for c in finished]
            seen[base, split].update(*(cell_data.lines_in_train(cell, split) for cell in cells))
        by_split = [peers[base, split][name] for split in splits]
        if finished:  # An encoder that was not there to be checked may have come back changed.
            check_one_recipe(f"The variant {name}", by_split[0], reuse=True)
        variants[name] = {
            "system": row.system,
            "data": data,
            "size": row.size,
            "base": base,
            "config": shared_config(asdict(replace(cells[0].settings, model=row.settings.model))),
            "runs": [_run(cell, scored) for cell, *scored in zip(finished, *by_split, strict=True)],
            "unfinished_seeds": [cell.seed for cell in cells if cell not in finished],
            "against_base": {},
            "against_base_on_tests": {split: {} for split in splits if split != study.split},
            "not_in_train": {},
        }
    for (base, split), rows in peers.items():
        for name, against in _against_base(rows, base).items():
            if split == study.split:
                variants[name]["against_base"] = against
            else:
                variants[name]["against_base_on_tests"][split] = against
        if lines := seen[base, split]:
            for name, found in _not_in_train(rows, base, lines, own).items():
                variants[name]["not_in_train"][split] = found
    return {
        "format_version": FORMAT_VERSION,
        "study": study.name,
        "description": study.description,
        "split": study.split,
        "scores": study.scores,
        "source": provenance.source(),
        "variants": variants,
    }


def shared_config(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: each for key, each in asdict(without_paths(settings)).items() if key != "seed"}


def _not_in_train(
    rows: Mapping[str, Side], base: str, seen: Collection[int], own: Tallier
) -> dict[str, Results]:
    rest = {name: [read_scored(r.folder, r.split, seen, own) for r in rows[name]] for name in rows}
    against = _against_base(rest, base)
    return {
        name: {
            "runs": [{"n": len(r.tallies["intent_accuracy"]), **totals(r.tallies)} for r in runs],
            "against_base": against.get(name, {}),
        }
        for name, runs in rest.items()
        if runs
    }


def _places(
    study: Study, cell_data: CellData, cells: Mapping[str, Cell]
) -> dict[str, tuple[str, str]]:
    """Each row's base and data set. A variant may bring other data, whose first row is its base."""
    firsts: dict[tuple[str, str], tuple[str, str]] = {}
    places, taken = {}, set()
    for name, cell in cells.items():
        row, data = cell.row, cell.settings.data
        title = row.data if name == row.base else data_title(data)
        key = row.base, cell_data.hashes(cell)[study.split]
        if key not in firsts:
            title = name if (title, row.size) in taken else title
            firsts[key] = name, title
            taken.add((title, row.size))
        places[name] = firsts[key]
    return places


def _against_base(rows: Mapping[str, Side], base: str) -> dict[str, Results]:
    """Of the rows that can be compared with it. Holm's correction is over those, for each score."""
    found, by_score, base_runs = {}, defaultdict(list), rows.get(base)
    for name, runs in rows.items():
        if name != base and base_runs and runs and base_runs[0].data_hash == runs[0].data_hash:
            found[name] = {k: each for k, each in differences(base_runs, runs).items() if each}
            for score, difference in found[name].items():
                by_score[score].append(difference)
    for family in by_score.values():
        for difference, corrected in zip(family, holm([each["p"] for each in family]), strict=True):
            difference["p_holm"] = corrected
    return found


def _run(cell: Cell, scored: Sequence[ScoredRun]) -> dict[str, Any]:
    config, metrics = scored[0].config, scored[0].metrics
    # A cell may hold test scores that its study must not show.
    kept = ("dev",) if cell.split == "dev" else ("dev", "test", "test_not_in_train")
    scores = {name: metrics[name] for name in kept}
    for run in scored:
        by_split = scores if run.split == cell.split else scores.setdefault("tests", {})
        # A score that the run did not store follows from its predictions.
        by_split[run.split] = totals(run.tallies) | run.stored_scores
    return {
        "seed": cell.seed,
        **scores,
        "train": metrics["train"],
        **{name: config[name] for name in _PROVENANCE},
        "hashes": shared_hashes(config["hashes"]),
    }
