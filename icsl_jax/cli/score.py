"""`icsl score`."""

import argparse

from icsl_jax.cli.tables import print_result
from icsl_jax.data.formats import read
from icsl_jax.metrics.scores import score


def run(options: argparse.Namespace) -> None:
    gold, predicted = (read(path, options.encoding) for path in (options.gold, options.predicted))
    print_result(score(gold, predicted), options.json)
