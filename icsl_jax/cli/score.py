"""`icsl score`."""

import argparse

from icsl_jax.cli.tables import print_result
from icsl_jax.data.formats import read
from icsl_jax.data.splits import one_split
from icsl_jax.metrics.scores import score


def run(options: argparse.Namespace) -> None:
    gold = read(options.gold, options.encoding, format=options.format)
    if options.split:
        gold = one_split(gold, options.split, options.gold)
    predicted = read(options.predicted, options.encoding)
    print_result(score(gold, predicted), options.json)
