"""A study's results as plain data: all that its tables need, and none of the data's text."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

from icsl_jax.metrics.paired import holm
from icsl_jax.metrics.scores import totals
from icsl_jax.storage import provenance
from icsl_jax.storage.sharing import shared_hashes, without_paths
from icsl_jax.study.cells import CellData
from icsl_jax.study.comparison import ScoredRun, check_one_recipe, differences, read_scored
from icsl_jax.study.custom_scores import StudyScores
from icsl_jax.study.design import Cell, Study
from icsl_jax.study.grid import data_title

FORMAT_VERSION = 1
Results = dict[str, Any]


def collect(
    study: Study, cell_data: CellData, failed: Collection[str], own: StudyScores
) -> Results:
    """`failed` has the names of the cells that did not finish."""
    groups = {name: list(cells) for name, cells in groupby(study.cells, lambda cell: cell.variant)}
    places = _places(study, cell_data, {name: cells[0] for name, cells in groups.items()})
    variants, scored = Results(), {}
    for name, cells in groups.items():
        finished, row = [cell for cell in cells if cell.name not in failed], cells[0].row
        scored[name] = {
            split: [read_scored(cell.run, split, own=own.tallies) for cell in finished]
            for split in cell_data.scored_sets(cells[0])
        }
        if finished:  # An encoder that was not there to be checked may have come back changed.
            check_one_recipe(f"The variant {name}", next(iter(scored[name].values())), reuse=True)
        base, data = places[name]
        # The base comes first, so its runs have been read.
        against = {
            split: _against(scored[base].get(split, []), runs) if name != base else {}
            for split, runs in scored[name].items()
        }
        variants[name] = {
            "system": row.system,
            "data": data,
            "size": row.size,
            "base": base,
            "config": shared_config(asdict(replace(cells[0].settings, model=row.settings.model))),
            "runs": [
                _run(cell, {split: runs[index] for split, runs in scored[name].items()})
                for index, cell in enumerate(finished)
            ],
            "unfinished_seeds": [cell.seed for cell in cells if cell not in finished],
            "against_base": against.pop(study.split, {}),
            "against_base_on_tests": against,
            "not_in_train": {},
        }
    # So that they can be compared, all rows of one base leave out the lines that any has seen.
    seen: dict[tuple[str, str], set[int]] = defaultdict(set)
    for cell in study.cells:
        for split in scored[cell.variant]:
            seen[places[cell.variant][0], split].update(cell_data.lines_in_train(cell, split))
    for (base, split), lines in seen.items():
        rows = {n: scored[n][split] for n in groups if places[n][0] == base and split in scored[n]}
        for name, found in _not_in_train(rows, base, split, lines, own).items() if lines else ():
            variants[name]["not_in_train"][split] = found
    _correct_for_many_variants(variants)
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
    rows: Mapping[str, Sequence[ScoredRun]],
    base: str,
    split: str,
    seen: Collection[int],
    own: StudyScores,
) -> dict[str, Results]:
    rest = {
        name: [read_scored(r.folder, split, seen, own.tallies) for r in rows[name]] for name in rows
    }
    return {
        name: {
            "runs": [{"n": len(r.tallies["intent_accuracy"]), **totals(r.tallies)} for r in runs],
            "against_base": _against(rest.get(base, []), runs) if name != base else {},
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


def _against(base: Sequence[ScoredRun], runs: Sequence[ScoredRun]) -> dict[str, Any]:
    if not base or not runs or base[0].data_hash != runs[0].data_hash:
        return {}
    return {name: each for name, each in differences(base, runs).items() if each}


def _run(cell: Cell, scored: Mapping[str, ScoredRun]) -> dict[str, Any]:
    run = next(iter(scored.values()))
    config, metrics = run.config, run.metrics
    # A cell may hold test scores that its study must not show.
    kept = ("dev",) if cell.split == "dev" else ("dev", "test", "test_not_in_train")
    scores = {name: metrics[name] for name in kept}
    if cell.split in scored:
        scores[cell.split] = _scores(scored[cell.split], scores[cell.split])
    if named := [split for split in scored if split != cell.split]:
        scores["tests"] = {
            split: _scores(scored[split], metrics["tests"][split]) for split in named
        }
    return {
        "seed": cell.seed,
        **scores,
        "train": metrics["train"],
        **{
            name: config[name]
            for name in ("sources", "commit", "versions", "devices", "cpu", "precision")
        },
        "hashes": shared_hashes(config["hashes"]),
    }


def _scores(run: ScoredRun, stored: Mapping[str, Any]) -> dict[str, Any]:
    """A score that the run did not store follows from its predictions."""
    return {**totals(run.tallies), **stored}


def _correct_for_many_variants(variants: Mapping[str, Any]) -> None:
    """Holm's correction, over the variants that share a base, a scored set and a score."""
    families = defaultdict(list)
    for variant in variants.values():
        by_set = {"": variant["against_base"], **variant["against_base_on_tests"]}
        by_set |= {
            f"{s} not in train": r["against_base"] for s, r in variant["not_in_train"].items()
        }
        for split, by_score in by_set.items():
            for score, difference in by_score.items():
                families[variant["base"], split, score].append(difference)
    for family in families.values():
        for difference, corrected in zip(family, holm([each["p"] for each in family]), strict=True):
            difference["p_holm"] = corrected
