import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from experiments.adapter.cases import cases
from experiments.adapter.tables import OURS, RESULTS, stored_results, tables
from experiments.no_settings.__main__ import run_case
from icsl_jax.system import atomic

KEPT = ("intent_accuracy", "intent_f1_micro", "slot_f1", "calibration_error")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("starts", nargs="*")
    parser.add_argument("--as", dest="title", default=OURS)
    parser.add_argument("--adapter")
    parser.add_argument("--dev", action="store_true")
    options = parser.parse_args()
    config = {} if options.adapter is None else {"model.adapter": options.adapter}
    for case in cases("dev" if options.dev else "test"):
        done = {} if options.dev else stored_results().get(options.title, {}).get(case.name, {})
        for seed in case.seeds if case.name.startswith(tuple(options.starts)) else ():
            if str(seed) in done:
                continue
            with TemporaryDirectory() as scratch:
                result = run_case(replace(case, config=config), seed, Path(scratch))
            scores = result.pop("test")
            result = {name: scores[name] for name in KEPT} | result
            print(case.name, seed, json.dumps(result), file=sys.stderr)
            if not options.dev:
                with FileLock(RESULTS.with_suffix(".lock")):  # Each core may run some cases.
                    results = stored_results()
                    results.setdefault(options.title, {}).setdefault(case.name, {})[seed] = result
                    atomic.write_json(RESULTS, results)
    print(*tables(stored_results()).values(), sep="\n", end="")


if __name__ == "__main__":
    main()
