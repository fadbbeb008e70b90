"""Scores on standard output."""

import json
import sys
from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from icsl_jax.cli.terminal import raw_stdout
from icsl_jax.errors import printable
from icsl_jax.metrics.scores import ALL_TITLES, Scores, percent


def print_result(scores: Scores, as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores({"score": scores})


def print_scores(columns: Mapping[str, Scores]) -> None:
    if columns:
        counts = ["utterances", *(str(scores["n"]) for scores in columns.values())]
        rows = [
            [title, *(percent(scores.get(name)) for scores in columns.values())]
            for name, title in ALL_TITLES.items()
            # A run of an earlier release lacks the later scores.
            if any(scores.get(name) is not None for scores in columns.values())
        ]
        print_table([["", *columns], counts, *rows])


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first row is the header. Cells are plain text, and are wrapped but never cut."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, title in enumerate(rows[0]):
        table.add_column(printable(title), justify="right" if index else "left", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    width = None if sys.stdout.isatty() else 500
    Console(file=raw_stdout(), markup=False, emoji=False, width=width).print(table)
