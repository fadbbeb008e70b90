import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import icsl_jax
from experiments.no_settings.cases import Case, cases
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


if __name__ == "__main__":
    for case in (case for start in sys.argv[1:] for case in cases() if case.name.startswith(start)):
        for seed in (s for s in case.seeds if str(s) not in stored_results().get(case.name, {})):
            with TemporaryDirectory() as scratch:
                result = run_case(case, seed, Path(scratch))
            results = stored_results()
            results.setdefault(case.name, {})[str(seed)] = result
            atomic.write_json(RESULTS, results)
            print(f"Finished {case.name}, seed {seed}.", file=sys.stderr)
    print(*tables(stored_results()).values(), sep="\n", end="")
