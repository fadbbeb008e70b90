"""Train each task, fit the rule's weights on them all, and test it on data sets left out.

The runs are kept in `--workdir`, so several of these commands can share the training.
"""

import argparse
from contextlib import suppress
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np
from filelock import FileLock, Timeout
from sklearn.linear_model import LogisticRegression

import icsl_jax
from experiments.rejection.tasks import Task, tasks
from icsl_jax import Utterance
from icsl_jax.data import perturbation
from icsl_jax.inference.embedding import Embedder
from icsl_jax.metrics.scores import percent
from icsl_jax.rejection import fitting
from icsl_jax.rejection.scope import SIGNALS
from icsl_jax.study.tables import markdown_table
from icsl_jax.system import atomic

TABLE = Path(__file__).with_name("left_out.md")
IN_SCOPE = {"right": 1.8, "changed": 0.75}
OUT_OF_SCOPE = {"near": 0.4, "far": 0.3, "far, changed": 0.15, "nonsense": 0.15}
SHARES = IN_SCOPE | OUT_OF_SCOPE
"""Each kind's weight in a task. With fewer in scope, more of the right answers are rejected."""
Signals = dict[str, np.ndarray]
"""A row for each request, by its kind."""


def measure(task: Task, folder: Path) -> Signals:
    """To reject a wrong answer loses nothing, so of the requests in scope only the right count."""
    data, asked = task.draw(folder)
    icsl_jax.train(data.pop("config", {}), folder / "run", data=data)
    model, rng = icsl_jax.load(folder / "run"), Random(1)

    def changed(lines: list[Utterance]) -> list[Utterance]:
        copies = ((line, rng.choice(perturbation.KINDS)(line, rng)) for line in lines)
        return [new for old, new in copies if new.text != old.text]

    def right(lines: list[Utterance]) -> list[Utterance]:
        pairs = zip(lines, model.predict(lines), strict=True)
        return [gold for gold, guess in pairs if set(gold.intents) == set(guess.intents)]

    mashed = ("".join(rng.choices("asdfghjklqwertzxcvbnm", k=rng.randint(2, 8))) for _ in range(60))
    kinds = {
        "right": right(asked["inside"]),
        "changed": right(changed(asked["inside"])),
        "near": asked["near"],
        "far": asked["far"],
        "far, changed": changed(asked["far"]),
        "nonsense": list(map(Utterance, mashed)),
    }
    encode = Embedder(model.spec, lambda: model._runner).encode
    return {kind: model.spec.scope.signals(encode(lines)) for kind, lines in kinds.items() if lines}


def fit(measured: list[Signals]) -> np.ndarray:
    rows, targets, weights = [], [], []
    for kind, signals in (each for task in measured for each in task.items()):
        rows.append(signals)
        targets += [kind in IN_SCOPE] * len(signals)
        # A task with few requests counts for less.
        weights += [1000 * SHARES[kind] / (len(signals) + 20)] * len(signals)
    model = LogisticRegression(fit_intercept=False, max_iter=1000, tol=1e-6)
    return model.fit(np.vstack(rows), targets, weights).coef_[0]


def left_out(measured: dict[Task, Signals]) -> str:
    """The percentage rejected, by weights that were fitted without that data set."""
    rows = [["left out", "tasks", *SHARES]]
    for family in dict.fromkeys(task.family for task in measured):
        own = [each for task, each in measured.items() if task.family == family]
        weights = fit([each for task, each in measured.items() if task.family != family])
        shares = (fmean(np.mean(t[k] @ weights < 0) for t in own if k in t) for k in SHARES)
        rows.append([family, str(len(own)), *map(percent, shares)])
    return markdown_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workdir", type=Path, default=Path("runs/rejection"))
    workdir, measured = parser.parse_args().workdir, {}
    for timeout in (0, -1):  # First those that no other command is training.
        for task in (each for each in tasks() if each not in measured):
            (folder := workdir / str(task)).mkdir(parents=True, exist_ok=True)
            with suppress(Timeout), FileLock(folder / "lock", timeout):
                measured[task] = measure(task, folder)
    measured = {task: measured[task] for task in tasks()}
    weights = dict(zip(SIGNALS, fit(list(measured.values())).round(2).tolist(), strict=True))
    atomic.write_json(Path(str(fitting.WEIGHTS)), weights)
    atomic.write_text(TABLE, table := left_out(measured))
    print(weights, table, sep="\n\n", end="")


if __name__ == "__main__":
    main()
