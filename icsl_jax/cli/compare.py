"""`icsl compare`."""

import argparse
import json
import logging
from dataclasses import asdict

from icsl_jax.cli.tables import print_table
from icsl_jax.metrics.scores import TITLES, percent
from icsl_jax.study.comparison import compare, find_runs, read_scored
from icsl_jax.study.tables import p_value, signed

logger = logging.getLogger(__name__)


def run(options: argparse.Namespace) -> None:
    a, b = (
        [read_scored(run, options.split) for run in find_runs(group)]
        for group in (options.a, options.b)
    )
    differences = compare(a, b)
    if len(a) == len(b) == 1:
        logger.warning(
            "With one run on each side this compares two models, not two recipes. Give several "
            "seeds of each for that."
        )
    if options.json:
        print(json.dumps({name: each and asdict(each) for name, each in differences.items()}))
        return
    header = [options.split, f"A ({len(a)})", f"B ({len(b)})", "B - A (95% interval)", "p"]
    rows = [
        [
            TITLES[name],
            percent(each.a),
            percent(each.b),
            signed(each.difference, each.low, each.high),
            p_value(each.p),
        ]
        for name, each in differences.items()
        if each
    ]
    print_table([header, *rows])
