"""Print the tables of systems in docs/results.md from the studies' stored results.

python experiments/systems_table.py
"""

import json
from pathlib import Path
from statistics import fmean

from icsl_jax.metrics.scores import percent
from icsl_jax.storage.provenance import mixes_sources
from icsl_jax.study.design import HEADLINE
from icsl_jax.study.grid import BASE
from icsl_jax.study.results import Results
from icsl_jax.study.summary import MIXED, NOTES, seed_scores
from icsl_jax.study.tables import markdown_table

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
    rows = [HEADER]
    for study, base in BASES.items():
        stored = HERE / study.format(benchmark) / "results.json"
        if stored.exists():
            variants = json.loads(stored.read_text("utf-8"))["variants"]
            rows += [
                [
                    (base if name == BASE else name) + f" {MIXED}" * mixes_sources(variant["runs"]),
                    *_cells(variant),
                ]
                for name, variant in variants.items()
            ]
    is_mixed = any(row[0].endswith(MIXED) for row in rows)
    return markdown_table(rows) + f"\n{MIXED} {NOTES[MIXED]}\n" * is_mixed


def _cells(variant: Results) -> list[str]:
    runs = variant["runs"]

    def mean(score: str, split: str = "test") -> str:
        values = seed_scores(variant, split, score)
        return percent(fmean(values)) if values else "-"

    return [
        str(len(runs)),
        *map(mean, ("intent_accuracy", "intent_accuracy_first", "slot_f1", "sentence_accuracy")),
        " / ".join(mean(score, "test_not_in_train") for score in HEADLINE),
        f"{fmean(run['train']['seconds'] for run in runs) / 60:.1f} min",
    ]


if __name__ == "__main__":
    print(table("atis"), table("snips"), sep="\n", end="")
