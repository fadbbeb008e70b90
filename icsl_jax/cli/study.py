"""`icsl study`."""

import argparse
import json

from icsl_jax.cli.output import print_table
from icsl_jax.errors import raise_problems
from icsl_jax.study.results import Results
from icsl_jax.study.run import execute_study
from icsl_jax.study.summary import footnotes
from icsl_jax.study.tables import headline_tables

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
