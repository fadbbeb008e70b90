"""A study's results as plain data: all that its tables need, and none of the data's text."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import groupby
from typing import Any

from icsl_jax.metrics.paired import holm
from icsl_jax.runs.provenance import sources_of
from icsl_jax.study.comparison import compare, read_scored
from icsl_jax.study.design import BASE, Cell, Study

FORMAT_VERSION = 1
Results = dict[str, Any]


def collect(study: Study) -> Results:
    variants, scored = {}, {}
    for variant, group in groupby(study.cells, lambda cell: cell.variant):
        cells = list(group)
        finished = [cell for cell in cells if cell.run.read_metrics()]
        scored[variant] = [read_scored(cell.run, study.split) for cell in finished]
        variants[variant] = {
            "config": {
                key: value for key, value in asdict(cells[0].settings).items() if key != "seed"
            },
            "runs": [_run(cell, study.split) for cell in finished],
            "unfinished_seeds": [cell.settings.seed for cell in cells if cell not in finished],
            "against_base": {},
        }
    for variant, runs in scored.items():
        # A variant may change the data, and then has scores but no paired test.
        if (
            variant != BASE
            and runs
            and scored[BASE]
            and runs[0].data_hash == scored[BASE][0].data_hash
        ):
            differences = compare(scored[BASE], runs)
            variants[variant]["against_base"] = {
                name: asdict(each) for name, each in differences.items() if each
            }
    _correct_for_many_variants(variants)
    return {
        "format_version": FORMAT_VERSION,
        "study": study.name,
        "description": study.description,
        "split": study.split,
        "variants": variants,
    }


def _run(cell: Cell, split: str) -> dict[str, Any]:
    config, metrics = cell.run.read_config(), cell.run.read_metrics() or {}
    # A search on dev keeps no test scores, so that none can steer it.
    kept = ("dev",) if split == "dev" else ("dev", "test", "test_not_in_train")
    return {
        "seed": cell.settings.seed,
        **{name: metrics[name] for name in kept},
        "train": metrics["train"],
        "sources": sources_of(config),
        **{
            name: config[name]
            for name in ("commit", "versions", "devices", "cpu", "precision", "hashes")
        },
    }


def _correct_for_many_variants(variants: Mapping[str, Any]) -> None:
    """Holm's correction, within each score, over all the variants."""
    for name in {name for variant in variants.values() for name in variant["against_base"]}:
        family = [
            variant["against_base"][name]
            for variant in variants.values()
            if name in variant["against_base"]
        ]
        for difference, corrected in zip(family, holm([each["p"] for each in family]), strict=True):
            difference["p_holm"] = corrected
