"""Time icsl_jax beside PyTorch, and print Markdown tables. Needs Linux and an idle machine."""

import argparse
import sys
import tempfile
from pathlib import Path

import jax

from benchmarks import exports, overhead, prediction, sections, serving, verbs, whole
from benchmarks.bench import Bench
from icsl_jax import UserError

SECTIONS = {
    "training": sections.training,
    "tuned": sections.against_tuned,
    "batch-256": sections.large_batch,
    "batching": sections.batching,
    "long-line": sections.long_line,
    "to-score": sections.time_to_score,
    "whole": whole.against_tuned,
    "few-shot": overhead.few_shot,
    "setfit": whole.against_setfit,
    "verbs": verbs.at_two_sizes,
    "start": sections.start_and_memory,
    "host": sections.host_work,
    "cells": overhead.cells,
    "ending": overhead.ending,
    "profile": sections.step_profile,
    "predict": sections.predicting,
    "scale": sections.scale,
    "stock": prediction.against_stock,
    "decoder": prediction.decoder,
    "export": exports.exports,
    "scope": exports.scope_cost,
    "process": exports.whole_process,
    "serve": serving.load_test,
    "serve-large": serving.beside_large_requests,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        metavar="SECTION",
        help=f"all, or any of {', '.join(SECTIONS)} (default: training, and batch-256 on a GPU)",
    )
    parser.add_argument(
        "--peer-python", default=sys.executable, help="a Python with torch and transformers"
    )
    parser.add_argument(
        "--encoder",
        default="base",
        help="base, minilm or tiny for random weights of that shape, or a folder or Hub id",
    )
    parser.add_argument("--float32", action="store_true", help="even where bfloat16 is faster")
    parser.add_argument("--data", default="atis", help="atis, snips or demo")
    parser.add_argument(
        "--windows",
        type=int,
        default=3,
        help="how long to time, in windows of 20 steps (1,280 on a GPU) or in whole runs",
    )
    parser.add_argument(
        "--baseline", type=Path, help="another checkout, to time in cells, ending and few-shot"
    )
    parser.add_argument("--lines", type=int, default=10_000, help="how many lines to predict")
    parser.add_argument(
        "--models",
        nargs="+",
        metavar="RUN",
        help="to export and serve, trained on --data: a teacher, then its student (default: one "
        "trained for a single step)",
    )
    parser.add_argument("--seconds", type=float, default=120, help="how long to load the server")
    options = parser.parse_args()
    if unknown := set(options.sections) - {"all", *SECTIONS}:
        parser.error(f"there is no section {', '.join(unknown)}")

    jax.config.update("jax_platforms", "cpu")  # The GPU is for the contenders.
    with tempfile.TemporaryDirectory() as scratch:
        try:
            bench = Bench(options, Path(scratch))
        except UserError as error:
            parser.error(str(error))
        print(bench.describe(), flush=True)
        chosen = options.sections or ["training", *["batch-256"] * bench.on_gpu]
        for name in SECTIONS if "all" in chosen else chosen:
            header, *rows = SECTIONS[name](bench)
            lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
            print("", SECTIONS[name].__doc__, "", *lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
