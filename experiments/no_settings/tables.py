"""The stored results as tables, with every seed."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from experiments.no_settings import traffic
from experiments.no_settings.case import FEW_SHOT
from experiments.no_settings.few_examples import ADDED, GROWING, SNIPS_DOMAINS, UNMARKED
from icsl_jax.metrics.scores import percent
from icsl_jax.study.tables import markdown_table

RESULTS = Path(__file__).with_name("results.json")
Results = Mapping[str, Mapping[str, Any]]
_ADAPTER_ROWS = [
    ("slots from descriptions: NLU++ banking", "0 lines nlupp", "slot_f1"),
    ("slots from names: MIT's restaurants", "0 lines mit_restaurant", "slot_f1"),
    ("slots from names: SNIPS by domain", "domain {}", "slot_f1"),
    ("the same, with three values of each", "domain {}, values", "slot_f1"),
    ("slots: NLU++, one fold", "sets nlupp", "slot_f1"),
    ("its intents, as micro F1", "sets nlupp", "intent_f1_micro"),
    ("slots: SNIPS, 10-shot", "slots snips", "slot_f1"),
    ("slots: RESTAURANTS-8K, 64 examples", "slots restaurants8k", "slot_f1"),
    *((f"intents from names: {name}", f"0 lines {name}", "intent_accuracy") for name in FEW_SHOT),
    *((f"intents, 5-shot: {name}", f"5-shot {name}", "intent_accuracy") for name in FEW_SHOT),
]
_REJECTED = {
    "inside": "of test",
    "right": "of its right answers",
    "outside": "of CLINC150's out-of-scope test",
    "polite": "further right answers, made polite",
    "typos": "mistyped",
    "values": "with new values",
}
_WITH_SLOTS = {
    "snips": ("intent_accuracy", "slot_f1"),
    "mit_restaurant": ("slot_f1",),
    "nlupp": ("intent_f1_micro", "slot_f1"),
}


def tables(results: Results) -> dict[str, str]:
    def values(case: str, *keys: str) -> list[float]:
        if "{}" in case:  # Each seed's mean over the domains.
            by_domain = [values(case.format(domain), *keys) for domain in SNIPS_DOMAINS]
            return list(map(fmean, zip(*by_domain, strict=False)))
        found = [run for _, run in sorted(results.get(case, {}).items())]
        for key in keys:
            found = [each.get(key) for each in found]
        return [each for each in found if each is not None]

    def mean(case: str, *keys: str) -> str:
        return percent(fmean(found) if (found := values(case, *keys)) else None)

    def seeds(case: str, *keys: str) -> str:
        """The mean, and then each seed if there are several."""
        each = ", ".join(f"{100 * value:.1f}" for value in values(case, *keys))
        return f"{mean(case, *keys)} ({each})" if "," in each else mean(case, *keys)

    def seconds(case: str) -> str:
        return f"{found[0]:.0f} s" if (found := values(case, "seconds")) else "-"

    def few(title: str, case: str, cell: Any, *keys: str) -> list[str]:
        return [title, *(cell(case.format(name), *keys) for name in FEW_SHOT)]

    accuracy, error = ("test", "intent_accuracy"), ("test", "calibration_error")
    whole = ("intent_accuracy", "slot_f1", "slot_f1_overlap", "sentence_accuracy", error[1])
    of_sets = ("intent_f1_micro", "intent_accuracy", "slot_f1", "sentence_accuracy")
    of_slots = ("f1", "precision", "confidence")
    rows = {
        "intents": [
            ["", "Banking77", "CLINC150", "HWU64"],
            few("5-shot, MiniLM", "5-shot {}", seeds, *accuracy),
            few("its calibration error", "5-shot {}", mean, *error),
            few("with codes for names", "5-shot {}, codes", seeds, *accuracy),
            few("5-shot, all-mpnet-base-v2", "mpnet {}", seeds, *accuracy),
            few("its calibration error", "mpnet {}", mean, *error),
            few("10-shot, MiniLM", "10-shot {}", seeds, *accuracy),
            few("its calibration error", "10-shot {}", mean, *error),
            few("a whole 5-shot MiniLM run", "5-shot {}", seconds),
        ],
        "labels": [
            ["", "Banking77", "CLINC150", "HWU64"],
            few("names alone", "0 lines {}", seeds, *accuracy),
            few("a whole run", "0 lines {}", seconds),
            few("its right answers rejected", "0 lines {}", seeds, "measured", "right"),
            few("out-of-scope texts rejected", "0 lines {}", seeds, "measured", "outside"),
            few("names and even traffic", "traffic {}", seeds, *accuracy),
            few("names and skewed traffic", "skewed {}", seeds, *accuracy),
            few("test weighed as that traffic", "skewed {}", seeds, "measured", "with traffic"),
            few("the same, from names alone", "skewed {}", seeds, "measured", "names alone"),
            few("five examples of half the intents", "half {}", seeds, *accuracy),
        ],
        "adapter": [
            ["", "our adapter", "one of other sectors"],
            *(
                [title, *(seeds(each, "test", key) for each in (case, f"other sectors, {case}"))]
                for title, case, key in _ADAPTER_ROWS
            ),
        ],
        "added": [
            ["examples beside the labels file", *map(str, ADDED)],
            *(
                [f"{name}: {key}", *(seeds(f"{n} lines {name}", "test", key) for n in ADDED)]
                for name in GROWING
                for key in _WITH_SLOTS.get(name, ("intent_accuracy",))
            ),
        ],
        "confidence": [
            ["slots", *of_slots],
            *(
                [case, *(seeds(case, "measured", key) for key in of_slots)]
                for case in (
                    *(f"{n} lines {name}" for name in _WITH_SLOTS for n in ADDED),
                    *(f"unmarked {name}" for name in UNMARKED),
                )
            ),
        ],
        "sets": [
            ["data", "intent F1 (micro)", "intent (same set)", "slot F1", "sentence"],
            *(
                [title, *(seeds(f"sets {name}", "test", key) for key in of_sets)]
                for title, name in (("NLU++ banking, one fold", "nlupp"), ("MixATIS", "mixatis"))
            ),
        ],
        "slots": [
            ["data", "slot F1", "intent (same set)", "a whole run"],
            *(
                [title, seeds(case, "test", "slot_f1"), mean(case, *accuracy), seconds(case)]
                for title, case in (
                    ("MIT, 200 examples", "slots mit_restaurant"),
                    ("SNIPS, 10-shot", "slots snips"),
                    ("RESTAURANTS-8K, 64 examples", "slots restaurants8k"),
                )
            ),
        ],
        "lookups": [
            ["", "slot F1", "recall of new values in a table", "of new values in none"],
            *(
                [
                    f"{kind} tables",
                    seeds(f"lookups {kind}", "test", "slot_f1"),
                    *(seeds(f"lookups {kind}", "measured", key) for key in ("listed", "unlisted")),
                ]
                for kind in ("without", "with")
            ),
        ],
        "scope": [
            ["model", "threshold", "in scope", "near", "far"],
            *(
                [
                    "Banking77-OOS",
                    title,
                    seeds("scope banking77_oos", "measured", f"inside {key}") if is_own else "5",
                    *(
                        seeds("scope banking77_oos", "measured", f"{k} {key}")
                        for k in ("near", "far")
                    ),
                ]
                for title, key, is_own in (
                    ("set on test", "by in_scope_confidence", False),
                    ("the same, on the top probability", "by confidence", False),
                    ("its own, with no dev", "at its own", True),
                )
            ),
        ],
        "rejected": [
            ["trained on", *_REJECTED.values()],
            *(
                [title, *(seeds(case, "measured", key) for key in _REJECTED)]
                for title, case in (
                    ("the demo", "scope demo"),
                    ("15% of SNIPS", "scope snips"),
                    ("70 of SNIPS, each under five endings", "scope punctuated"),
                    ("one of each SNIPS intent", "scope one line"),
                    ("MixSNIPS's dev set", "scope mixsnips"),
                    ("one fold of NLU++", "sets nlupp"),
                    ("xSID's English, asked in German", "whole xsid"),
                    ("10-shot SNIPS", "scope few"),
                    ("the same, and a listed intent with no example", "scope listed"),
                )
            ),
        ],
        "shop": [
            ["", "curekart"],
            ["served accuracy", seeds("shop", "test", "served_accuracy")],
            *([key, seeds("shop", "measured", key)] for key in traffic.SHOP_MEASURES),
        ],
        "corrected": [
            ["", "intent", "slot F1", "calibration error", "right rejected", "far rejected"],
            *(
                [
                    case,
                    *(seeds(case, "test", key) for key in (accuracy[1], "slot_f1", error[1])),
                    *(seeds(case, "measured", key) for key in ("right", "outside")),
                ]
                for case in ("corrected, afresh", "corrected, from the first model")
            ),
        ],
        "whole": [
            ["data", "intent", "slot F1", "slot F1 (overlap)", "sentence", "calibration error"],
            *(
                [title, *(mean(f"whole {name}", *where, key) for key in whole)]
                for title, name, *where in (
                    ("HWU64, fold 1", "hwu64", "test"),
                    ("CLINC150, with its out-of-scope examples", "clinc150", "test"),
                    ("SNIPS, cased", "snips_cased", "test"),
                    ("that model on raw text", "snips_cased", "measured", "as it is"),
                    ("lower-cased", "snips_cased", "measured", "lower-cased"),
                    ("with a full stop added", "snips_cased", "measured", "with a full stop"),
                    ("MixSNIPS, clean", "mixsnips_clean", "test"),
                    ("xSID, English", "xsid", "tests", "en"),
                    ("that model on German", "xsid", "tests", "de"),
                    ("that model on Chinese", "xsid", "tests", "zh"),
                )
            ),
        ],
    }
    return {name: markdown_table(table) for name, table in rows.items()}
