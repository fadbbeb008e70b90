"""`icsl study` and `icsl compare`."""

import argparse
import json

from icsl_jax.cli.output import print_table
from icsl_jax.errors import raise_problems
from icsl_jax.metrics.scores import TITLES, percent
from icsl_jax.storage.identity import mixes_sources
from icsl_jax.study.comparison import as_json, default_split, differences, read_sides
from icsl_jax.study.results import Results
from icsl_jax.study.run import execute_study
from icsl_jax.study.summary import MIXED, footnotes
from icsl_jax.study.tables import headline_tables, p_value, signed

_OPTIONS = ("file", "workdir", "dry_run", "rerun", "slurm", "cells_per_device", "trust_code")


def run_study(options: argparse.Namespace) -> None:
    outcome = execute_study(**{name: getattr(options, name) for name in _OPTIONS})
    content = outcome.content
    if content and options.json:
        print(json.dumps(content, ensure_ascii=False))
    elif options.dry_run:
        print_table(
            [list(content["cells"][0]), *(list(cell.values()) for cell in content["cells"])]
        )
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
    split = options.split or default_split(options.a, options.b)
    a, b = read_sides(options.a, options.b, split)
    found = differences(a, b)
    if options.json:
        print(json.dumps(as_json(found)))
        return
    marks = [f" {MIXED}" if mixes_sources([r.config for r in side]) else "" for side in (a, b)]
    sides = [f"A ({len(a)}){marks[0]}", f"B ({len(b)}){marks[1]}"]
    header = [split, *sides, "B - A (95% interval)", "p"]
    rows = [
        [
            TITLES[name],
            percent(each.a),
            percent(each.b),
            signed(each.difference, each.low, each.high),
            p_value(each.p),
        ]
        for name, each in found.items()
        if each
    ]
    print_table([header, *rows])
