"""`icsl score`."""

import argparse

from icsl_jax.cli.tables import print_result
from icsl_jax.metrics.evaluation import score


def run(options: argparse.Namespace) -> None:
    reading = {name: getattr(options, name) for name in ("split", "encoding", "format", "columns")}
    print_result(score(options.gold, options.predicted, **reading), options.json)
