"""`icsl study` and `icsl compare`."""

import argparse
import json
from collections.abc import Mapping
from typing import Any

from icsl_jax.cli.output import print_table
from icsl_jax.errors import raise_problems
from icsl_jax.metrics.scores import percent, title_of_score
from icsl_jax.storage.provenance import other_versions
from icsl_jax.storage.run_metrics import was_interrupted
from icsl_jax.study.comparison import Side, compare_sides, read_sides
from icsl_jax.study.results import Results
from icsl_jax.study.run import execute_study
from icsl_jax.study.summary import NOTES, OTHER_CODE, STOPPED, footnotes
from icsl_jax.study.tables import headline_tables, p_value, signed

_OPTIONS = (
    *("file", "workdir", "dry_run", "rerun"),
    *("slurm", "cells_per_device", "trust_code", "reuse"),
)


def run_study(options: argparse.Namespace) -> None:
    outcome = execute_study(**{name: getattr(options, name) for name in _OPTIONS})
    content = outcome.content
    if content and options.json:
        print(json.dumps(content, ensure_ascii=False))
    elif options.dry_run:
        print_table([["cell", "state", "folder"], *(list(c.values()) for c in content["cells"])])
    elif content:
        _print_tables(content)
        if "test" in content:
            print(f"Best on dev: {'; '.join(content['winners'].values())}\n")
            _print_tables(content["test"])
            print(f"The tables on test are in {outcome.folder / 'test'}")
        print(f"The tables and plot are in {outcome.folder}, and the report is {outcome.report}")
    raise_problems(outcome.failures)


def _print_tables(results: Results) -> None:
    notes = footnotes(results)
    for title, table in headline_tables(results).items():
        print(title)
        print_table(table)
        print(*notes, "", sep="\n")


def run_compare(options: argparse.Namespace) -> None:
    a, b = read_sides(options.a, options.b, options.split, options.reuse)
    found = compare_sides(a, b)
    if options.json:
        print(json.dumps(found))
        return
    marks = [_marks(side) for side in (a, b)]
    sides = [" ".join([f"A ({len(a)})", *marks[0]]), " ".join([f"B ({len(b)})", *marks[1]])]
    rows = [[a[0].split, *sides, "B - A (95% interval)", "p"]]
    for name, each in found.items():
        if each:
            rows.append(_row(title_of_score(name), each))
            if rest := each.get("not_in_train"):
                rows.append(_row(f"  {rest['n']:,} not in train", rest))
    print_table(rows)
    for mark in dict.fromkeys(marks[0] + marks[1]):
        print(mark, NOTES[mark].replace("This row", "This side"))


def _marks(side: Side) -> str:
    other_code = OTHER_CODE if any(other_versions(run.config) for run in side) else ""
    return other_code + (STOPPED if any(was_interrupted(run.metrics) for run in side) else "")


def _row(title: str, found: Mapping[str, Any]) -> list[str]:
    a, b, change, low, high, p = map(found.get, ("a", "b", "difference", "low", "high", "p"))
    return [title, percent(a), percent(b), signed(change, low, high), p_value(p)]
