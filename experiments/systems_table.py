"""Print the tables of systems in docs/results.md from the studies' stored results.

python experiments/systems_table.py
"""

import json
from pathlib import Path
from statistics import fmean

from icsl_jax.metrics.scores import percent
from icsl_jax.study.results import Results

HERE = Path(__file__).parent
BASES = {"{}": "joint, BERT-base", "{}_systems": "joint, MiniLM"}
"""Each benchmark's studies, and what the base of each is."""
HEADER = [
    "system",
    "seeds",
    "intent (same set)",
    "intent (first)",
    "slot F1",
    "sentence",
    "without lines in train",
    "training",
]


def table(benchmark: str) -> str:
    rows = [HEADER, ["---"] * len(HEADER)]
    for study, base in BASES.items():
        stored = HERE / study.format(benchmark) / "results.json"
        if stored.exists():
            variants = json.loads(stored.read_text("utf-8"))["variants"]
            rows += [
                [base if name == "base" else name, *_cells(variant)]
                for name, variant in variants.items()
            ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _cells(variant: Results) -> list[str]:
    runs, is_joint = variant["runs"], variant["config"]["model"]["task"] == "joint"

    def mean(score: str, split: str = "test") -> str:
        values = [run[split][score] for run in runs]
        if None in values or (score == "sentence_accuracy" and not is_joint):
            return "-"
        return percent(fmean(values))

    headline = ("intent_accuracy", "slot_f1", "sentence_accuracy")
    return [
        str(len(runs)),
        *map(mean, ("intent_accuracy", "intent_accuracy_first", "slot_f1", "sentence_accuracy")),
        " / ".join(mean(score, "test_not_in_train") for score in headline),
        f"{fmean(run['train']['seconds'] for run in runs) / 60:.1f} min",
    ]


if __name__ == "__main__":
    print(table("atis"), table("snips"), sep="\n", end="")
