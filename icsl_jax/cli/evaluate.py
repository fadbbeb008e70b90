"""`icsl evaluate`."""

import argparse

from icsl_jax.cli.tables import print_result
from icsl_jax.metrics.evaluation import evaluate

_OPTIONS = (
    *("split", "encoding", "format", "columns"),
    *("precision", "batch_size", "trust_code", "threshold"),
)


def run(options: argparse.Namespace) -> None:
    given = {name: getattr(options, name) for name in _OPTIONS}
    print_result(evaluate(options.model, options.data, **given), options.json)
