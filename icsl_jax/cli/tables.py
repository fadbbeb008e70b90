"""Scores on standard output."""

import json
from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table

from icsl_jax.metrics.scores import Scores

_ROWS = {
    "intent_accuracy": "intent accuracy (same set)",
    "intent_accuracy_first": "intent accuracy (first)",
    "intent_accuracy_any": "intent accuracy (any)",
    "slot_precision": "slot precision",
    "slot_recall": "slot recall",
    "slot_f1": "slot F1",
    "slot_f1_strict": "slot F1 (strict IOB2)",
    "sentence_accuracy": "sentence accuracy",
}


def print_result(scores: Scores, as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores({"score": scores})


def print_scores(columns: Mapping[str, Scores]) -> None:
    if not columns:
        return
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False)
    for title in columns:
        table.add_column(title, justify="right")
    table.add_row("utterances", *(str(scores["n"]) for scores in columns.values()))
    for name, title in _ROWS.items():
        table.add_row(title, *(_percent(scores[name]) for scores in columns.values()))
    Console().print(table)


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.2f}"
