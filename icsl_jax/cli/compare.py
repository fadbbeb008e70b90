"""`icsl compare`."""

import argparse
import json
import sys
from collections.abc import Mapping
from typing import Any

from icsl_jax.cli.output import print_table
from icsl_jax.metrics.changes import LISTED_UNDER, Listed
from icsl_jax.metrics.scores import SERVED, percent, title_of_score
from icsl_jax.storage.provenance import other_versions
from icsl_jax.storage.run_metrics import was_interrupted
from icsl_jax.study.comparison import Side, compare, compare_sides, read_sides
from icsl_jax.study.gate import CHANGED, Differences, clearly_worse
from icsl_jax.study.summary import NOTES, OTHER_CODE, STOPPED
from icsl_jax.study.tables import p_value, signed

_MOST_SHOWN = 10
_OPTIONS = ("split", "encoding", "format", "columns", "trust_code")


def run_compare(options: argparse.Namespace) -> int:
    if options.data:
        given = {name: getattr(options, name) for name in _OPTIONS}
        found, header, marks = compare(options.a, options.b, options.data, **given), ["", *"AB"], ""
    else:
        a, b = read_sides(options.a, options.b, options.split, options.reuse)
        found, marks = compare_sides(a, b), _marks(a) + _marks(b)
        sides = (" ".join([f"{n} ({len(s)})", *_marks(s)]) for n, s in (("A", a), ("B", b)))
        header = [a[0].split, *sides]
    worse = clearly_worse(found) if options.check else []
    if options.json:
        print(json.dumps(found))
    else:
        _print_scores(found, header)
        for mark in dict.fromkeys(marks):
            print(mark, NOTES[mark].replace("This row", "This side"))
        _print_changes(found)
    if options.check:
        names = " and ".join(map(title_of_score, worse))
        sys.stdout.flush()
        verdict = f"B is clearly worse, in {names}." if worse else "B is not clearly worse."
        print(verdict, file=sys.stderr)
    return int(bool(worse))


def _marks(side: Side) -> str:
    other_code = OTHER_CODE if any(other_versions(run.config) for run in side) else ""
    return other_code + (STOPPED if any(was_interrupted(run.metrics) for run in side) else "")


def _print_scores(found: Differences, header: list[str]) -> None:
    # With no line out of scope, served accuracy only repeats in-scope accuracy.
    hidden, rows = {CHANGED} if found.get("out_of_scope_recall") else {CHANGED, SERVED}, []
    for name, each in found.items():
        if each and name not in hidden:
            rows.append(_row(title_of_score(name), each))
            if rest := each.get("not_in_train"):
                rows.append(_row(f"  {rest['n']:,} not in train", rest))
    if rows:
        print_table([[*header, "B - A (95% interval)", "p"], *rows])


def _row(title: str, found: Mapping[str, Any]) -> list[str]:
    a, b, change, low, high, p = map(found.get, ("a", "b", "difference", "low", "high", "p"))
    return [title, percent(a), percent(b), signed(change, low, high), p_value(p)]


def _print_changes(found: Differences) -> None:
    for score, kind in LISTED_UNDER.items():
        if not (lists := found.get(score)):
            continue
        for key, verb in (("broke", "broke"), ("mended", "were mended")):
            _print_lines(f"Lines whose {kind} {verb}", lists[key], [kind])
        fell = [[e["label"], str(e["n"]), percent(e["a"]), percent(e["b"])] for e in lists["fell"]]
        _print_list(f"{kind.capitalize()} whose F1 fell", ["label", "examples", *"AB"], fell)
    if changed := found.get(CHANGED):
        print(f"\nThe answers differ on {len(changed['lines']):,} of {changed['n']:,} lines.")
        unlabelled = [line for line in changed["lines"] if "gold" not in line]
        _print_lines("Unlabelled lines that changed", unlabelled, list(LISTED_UNDER.values()))


def _print_lines(title: str, lines: Listed, kinds: list[str]) -> None:
    def cell(labels: Mapping[str, Any]) -> str:
        parts = {
            "intents": labels["intent"] or "",
            "slots": ", ".join(f"{slot['label']}={slot['value']}" for slot in labels["slots"]),
        }
        return " ".join(parts[kind] for kind in kinds).strip() or "-"

    sides = [side for side in ("gold", "a", "b") if lines and side in lines[0]]
    rows = [[line["text"], *(cell(line[side]) for side in sides)] for line in lines]
    _print_list(title, ["text", *(side if side[1:] else side.upper() for side in sides)], rows)


def _print_list(title: str, header: list[str], rows: list[list[str]]) -> None:
    if rows:
        more = f". These are the first; --json has all {len(rows):,}" if rows[_MOST_SHOWN:] else ""
        print(f"\n{title}: {len(rows):,}{more}.")
        print_table([header, *rows[:_MOST_SHOWN]])
