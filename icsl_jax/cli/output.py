"""Results for people to read: tables, and predictions with their slots marked."""

import sys
import zlib
from collections.abc import Mapping, Sequence
from functools import cache

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from icsl_jax.cli.terminal import raw_stdout
from icsl_jax.data.record import Utterance, stretches
from icsl_jax.errors import printable
from icsl_jax.metrics.breakdown import Breakdown, headline_titles
from icsl_jax.metrics.scores import Scores, percent, score_rows

_COLOURS = ("cyan", "green", "yellow", "magenta", "blue", "red")
_console = cache(Console)


def print_breakdown(field: str, groups: Breakdown) -> None:
    titles = headline_titles(groups)
    rows = [[v, str(s["n"]), *(percent(s.get(name)) for name in titles)] for v, s in groups.items()]
    print()
    print_table([[field, "utterances", *titles.values()], *rows])


def print_scores(columns: Mapping[str, Scores]) -> None:
    if columns:
        print_table([["", *columns], *score_rows(columns.values())])


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first row is the header. Cells are plain text, and are wrapped but never cut."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, title in enumerate(rows[0]):
        table.add_column(printable(title), justify="right" if index else "left", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    width = None if sys.stdout.isatty() else 500
    Console(file=raw_stdout(), markup=False, emoji=False, width=width).print(table)


def print_prediction(prediction: Utterance) -> None:
    line = Text(printable(prediction.intent or "-"))
    line.stylize("bold")
    if prediction.confidence is not None:
        line.append(f" {prediction.confidence:.2f}", "dim")
    if prediction.out_of_scope and prediction.intent is not None:
        line.append(" (out of scope)", "red")
    line.append("  ")
    for text, slot in stretches(prediction):
        if slot is None:
            line.append(printable(text))
            continue
        colour = _COLOURS[zlib.crc32(slot.kind.encode()) % len(_COLOURS)]
        line.append(f"[{printable(text)}]", f"bold {colour}")
        canonical = f":{slot.canonical}" if slot.canonical else ""
        line.append(f"({printable(slot.kind + canonical)})", colour)
    if prediction.ranking:
        ranked = ", ".join(
            f"{intent} {confidence:.2f}" for intent, confidence in prediction.ranking
        )
        line.append(f"  <{printable(ranked)}>", "dim")
    if (console := _console(file=raw_stdout())).is_terminal:
        console.print(line, soft_wrap=True)
    else:
        print(line.plain)
