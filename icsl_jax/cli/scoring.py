"""`icsl evaluate` and `icsl score`."""

import argparse

from icsl_jax.cli.output import print_result
from icsl_jax.metrics.evaluation import evaluate, score

_EVALUATE_OPTIONS = (
    *("split", "encoding", "format", "columns"),
    *("precision", "batch_size", "trust_code", "threshold"),
)


def run_evaluate(options: argparse.Namespace) -> None:
    given = {name: getattr(options, name) for name in _EVALUATE_OPTIONS}
    print_result(evaluate(options.model, options.data, **given), options.json)


def run_score(options: argparse.Namespace) -> None:
    reading = {name: getattr(options, name) for name in ("split", "encoding", "format", "columns")}
    print_result(score(options.gold, options.predicted, **reading), options.json)
