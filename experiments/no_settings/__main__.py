import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

import icsl_jax
from experiments.no_settings.case import Case
from experiments.no_settings.cases import cases
from experiments.no_settings.tables import RESULTS, tables
from icsl_jax.config.settings import flatten
from icsl_jax.system import atomic


def run_case(case: Case, seed: int, scratch: Path) -> dict[str, object]:
    config, data = flatten(case.config) | {"seed": seed}, case.data(seed, scratch)
    if isinstance(data, dict):
        config |= data.pop("config", {})
    workdir = scratch / "run"
    began = time.monotonic()
    metrics = icsl_jax.train(config, workdir, data=data)
    seconds = time.monotonic() - began
    stored = json.loads((workdir / "config.json").read_text("utf-8"))
    return {
        "test": metrics["test"],
        "tests": metrics.get("tests", {}),
        "measured": case.measure(icsl_jax.load(workdir), seed) if case.measure else {},
        "utterances": metrics["train"]["utterances"],
        "steps": metrics["train"]["steps"],
        "seconds": round(seconds, 1),
        **{key: stored[key] for key in ("commit", "cpu", "precision")},
    }


def stored_results() -> dict[str, dict[str, object]]:
    return json.loads(RESULTS.read_text("utf-8")) if RESULTS.exists() else {}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("starts", nargs="*")
    parser.add_argument("--dev", action="store_true")
    options = parser.parse_args()
    every, on_dev = cases("dev" if options.dev else "test"), dict[str, dict[str, object]]()
    for case in (c for start in options.starts for c in every if c.name.startswith(start)):
        for seed in case.seeds:
            if not options.dev and str(seed) in stored_results().get(case.name, {}):
                continue
            with TemporaryDirectory() as scratch:
                result = run_case(case, seed, Path(scratch))
            with FileLock(RESULTS.with_suffix(".lock")):  # Each core may run some cases.
                results = on_dev if options.dev else stored_results()
                results.setdefault(case.name, {})[str(seed)] = result
                if not options.dev:
                    atomic.write_json(RESULTS, results)
            print(f"Finished {case.name}, seed {seed}.", file=sys.stderr)
    print(*tables(on_dev if options.dev else stored_results()).values(), sep="\n", end="")


if __name__ == "__main__":
    main()
