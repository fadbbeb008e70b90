"""`icsl calibrate`."""

import argparse

from icsl_jax.cli.output import print_table
from icsl_jax.export.calibrated import calibrate
from icsl_jax.metrics.scores import ALL_TITLES, SERVED, percent
from icsl_jax.system import atomic

_OPTIONS = ("precision_at_least", "split", "encoding", "format", "columns", "trust_code")
_SCORES = (SERVED, "in_scope_accuracy", "out_of_scope_recall", "calibration_error")
_TITLES = {name: ALL_TITLES[name] for name in _SCORES}
_TITLES |= {"answered": "share answered", "precision": "precision of those answers"}


def run_calibrate(options: argparse.Namespace) -> None:
    given = {name: getattr(options, name) for name in _OPTIONS}
    found = calibrate(options.model, options.data, options.out, **given)
    if options.json:
        print(atomic.json_line(found))
        return
    sides = found["before"], found["after"]
    rows = [["", "before", "after"], ["utterances", *(str(each["n"]) for each in sides)]]
    rows.append(["threshold", *(f"{each['threshold']:.4f}" for each in sides)])
    for name, title in _TITLES.items():
        if any(each[name] is not None for each in sides):
            rows.append([title, *(percent(each[name]) for each in sides)])
    print_table(rows)
    print(f"The fit has seen these lines, so they flatter it. Wrote {found['model']}")
