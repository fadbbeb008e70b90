"""Which lines and labels two systems differ on. Each side may have several seeds."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from icsl_jax.data.record import Utterance
from icsl_jax.metrics.mistakes import LabelCounts, analyse, intent_label
from icsl_jax.metrics.scores import SERVED

Answers = Sequence[Sequence[Utterance]]
"""Each seed's predictions."""
Listed = list[dict[str, Any]]
LISTED_UNDER = {SERVED: "intents", "slot_f1": "slots"}
"""The scores that have lists, and the labels that each is about."""


def changes(gold: Sequence[Utterance], a: Answers, b: Answers) -> dict[str, dict[str, Listed]]:
    """By score: the lines that `broke` and were `mended`, and the labels that `fell`."""
    analyses = [[analyse(gold, seed, set()) for seed in side] for side in (a, b)]
    found = {}
    for score, kind in LISTED_UNDER.items():
        wrong = [[{m.index for m in s.mistakes if getattr(m, kind)} for s in x] for x in analyses]
        lists: dict[str, Listed] = {"broke": [], "mended": []}
        for index in sorted(set().union(*wrong[0], *wrong[1])):
            flags = [[index in seed for seed in side] for side in wrong]
            # A side answers a line as most of its seeds do.
            was, now = (2 * sum(side) > len(side) for side in flags)
            if was != now:
                pair = a[flags[0].index(was)][index], b[flags[1].index(now)][index]
                lists["broke" if now else "mended"].append(_line(gold[index], *pair))
        counts = ([getattr(seed, kind) for seed in side] for side in analyses)
        found[score] = lists | {"fell": _fallen(*counts)}
    return found


def changed_answers(
    lines: Sequence[Utterance], a: Sequence[Utterance], b: Sequence[Utterance]
) -> Listed:
    """Those that a user would see differently. Nothing acts on the slots of a rejected text."""

    def seen(answer: Utterance) -> object:
        spans = [(slot.start, slot.end, slot.kind) for slot in answer.slots or ()]
        return intent_label(answer), () if answer.out_of_scope else tuple(spans)

    return [
        _line(*each) for each in zip(lines, a, b, strict=True) if len({*map(seen, each[1:])}) > 1
    ]


def _line(line: Utterance, a: Utterance, b: Utterance) -> dict[str, Any]:
    def labels(each: Utterance) -> dict[str, Any]:
        slots = [{"label": slot.kind, "value": slot.value} for slot in each.slots or ()]
        return {"intent": None if each.intent is None else intent_label(each), "slots": slots}

    answers = {"gold": labels(line)} if line.is_labelled else {}
    return {"text": line.text, "place": line.place, **answers, "a": labels(a), "b": labels(b)}


def _fallen(a: Sequence[dict[str, LabelCounts]], b: Sequence[dict[str, LabelCounts]]) -> Listed:
    """With their F1 on each side. The fall that touches the most examples comes first."""

    def f1(side: Sequence[dict[str, LabelCounts]], label: str) -> float:
        return fmean(2 * s[label].right / (s[label].gold + s[label].predicted) for s in side)

    sizes = {label: counts.gold for label, counts in a[0].items() if counts.gold}
    rows = [(label, size, f1(a, label), f1(b, label)) for label, size in sizes.items()]
    rows.sort(key=lambda row: row[1] * (row[3] - row[2]))
    return [dict(zip(("label", "n", "a", "b"), r, strict=True)) for r in rows if r[3] < r[2]]
