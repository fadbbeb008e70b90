"""The stored results as tables, with every seed."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from experiments.adapter.cases import ADDED, GROWING, SNIPS_DOMAINS, UNMARKED
from experiments.no_settings.cases import FEW_SHOT
from icsl_jax.metrics.scores import percent
from icsl_jax.study.tables import markdown_table

RESULTS = Path(__file__).with_name("results.json")
OURS = "our adapter"
Results = dict[str, dict[str, dict[Any, Any]]]
"""By adapter, case and seed."""
_ROWS = [
    ("slots from descriptions: NLU++ banking", ["0 lines nlupp"], "slot_f1"),
    ("slots from names: MIT's restaurants", ["0 lines mit_restaurant"], "slot_f1"),
    ("slots from names: SNIPS by domain", [f"names {each}" for each in SNIPS_DOMAINS], "slot_f1"),
    ("the same with three values", [f"values {each}" for each in SNIPS_DOMAINS], "slot_f1"),
    ("slots: NLU++, one fold", ["few nlupp"], "slot_f1"),
    ("its intents, as micro F1", ["few nlupp"], "intent_f1_micro"),
    ("slots: SNIPS, 10-shot", ["few snips"], "slot_f1"),
    ("slots: RESTAURANTS-8K, 64 examples", ["few restaurants8k"], "slot_f1"),
    *((f"intents from names: {name}", [f"0 lines {name}"], "intent_accuracy") for name in FEW_SHOT),
    *((f"intents, 5-shot: {name}", [f"5-shot {name}"], "intent_accuracy") for name in FEW_SHOT),
]
_GROWING_SCORES = {
    "snips": ("intent_accuracy", "slot_f1"),
    "mit_restaurant": ("slot_f1",),
    "nlupp": ("intent_f1_micro", "slot_f1"),
}


def stored_results() -> Results:
    return json.loads(RESULTS.read_text("utf-8")) if RESULTS.exists() else {}


def tables(results: Results) -> dict[str, str]:
    def cell(title: str, names: Sequence[str], score: str) -> str:
        """The mean over the cases, and then each seed if there are several."""
        by_case = [results.get(title, {}).get(name, {}) for name in names]
        seeds = sorted(set.intersection(*map(set, by_case)))
        runs = [[each[seed] | each[seed]["measured"] for each in by_case] for seed in seeds]
        means = [fmean(run[score] for run in each) for each in runs]
        listed = ", ".join(f"{100 * mean:.1f}" for mean in means)
        return percent(fmean(means) if means else None) + (f" ({listed})" if means[1:] else "")

    measured = ("f1", "precision", "confidence")
    rows = {
        "targets": [
            ["", *results],
            *([row, *(cell(title, *what) for title in results)] for row, *what in _ROWS),
        ],
        "added": [
            ["examples beside the labels file", *map(str, ADDED)],
            *(
                [f"{name}: {score}", *(cell(OURS, [f"{n} lines {name}"], score) for n in ADDED)]
                for name in GROWING
                for score in _GROWING_SCORES.get(name, ("intent_accuracy",))
            ),
        ],
        "confidence": [
            ["slots with no examples", *measured],
            *(
                [case, *(cell(OURS, [case], score) for score in measured)]
                for case in (
                    *(f"0 lines {name}" for name in _GROWING_SCORES),
                    *(f"unmarked {name}" for name in UNMARKED),
                )
            ),
        ],
    }
    return {name: markdown_table(table) for name, table in rows.items()}
