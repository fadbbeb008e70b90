"""`icsl compare`."""

import argparse
import json
import logging
from dataclasses import asdict

from icsl_jax.cli.tables import print_table
from icsl_jax.metrics.scores import TITLES, percent
from icsl_jax.runs.provenance import sources_of
from icsl_jax.study.comparison import compare, find_runs, read_scored
from icsl_jax.study.tables import MIXED, mixes_sources, p_value, signed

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
    is_mixed = [mixes_sources([run.config for run in side]) for side in (a, b)]
    for side, group, mixed in zip("AB", (options.a, options.b), is_mixed, strict=True):
        if mixed:
            logger.warning("%s (%s) mixes sources: its runs come from different code.", side, group)
    if not any(is_mixed) and sources_of(a[0].config) != sources_of(b[0].config):
        logger.warning("A and B were trained by different sources of icsl_jax.")
    if options.json:
        print(json.dumps({name: each and asdict(each) for name, each in differences.items()}))
        return
    marks = [f" {MIXED}" * mixed for mixed in is_mixed]
    sides = [f"A ({len(a)}){marks[0]}", f"B ({len(b)}){marks[1]}"]
    header = [options.split, *sides, "B - A (95% interval)", "p"]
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
