"""`icsl compare`."""

import argparse
import json

from icsl_jax.cli.tables import print_table
from icsl_jax.metrics.scores import TITLES, percent
from icsl_jax.storage.provenance import mixes_sources
from icsl_jax.study.comparison import as_json, default_split, differences, read_sides
from icsl_jax.study.summary import MIXED
from icsl_jax.study.tables import p_value, signed


def run(options: argparse.Namespace) -> None:
    split = options.split or default_split(options.a, options.b)
    a, b = read_sides(options.a, options.b, split)
    found = differences(a, b)
    if options.json:
        print(json.dumps(as_json(found)))
        return
    marks = [f" {MIXED}" * mixes_sources([run.config for run in side]) for side in (a, b)]
    sides = [f"A ({len(a)}){marks[0]}", f"B ({len(b)}){marks[1]}"]
    header = [split, *sides, "B - A (95% interval)", "p"]
    rows = [
        [
            TITLES[name],
            percent(each.a),
            percent(each.b),
            signed(each.difference, each.low, each.high),
            p_value(each.p),
        ]
        for name, each in found.items()
        if each
    ]
    print_table([header, *rows])
