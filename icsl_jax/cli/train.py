"""`icsl train`."""

import argparse
import re
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

from icsl_jax.cli.tables import print_scores
from icsl_jax.config.files import read_config
from icsl_jax.config.settings import TESTS, flatten, make_settings
from icsl_jax.errors import UserError
from icsl_jax.report.progress import showing_progress
from icsl_jax.storage.model_folder import METHOD

_KEYS_OF_FLAGS = {
    "data": "data.path",
    "dev": "data.dev_path",
    "format": "data.format",
    "encoding": "data.encoding",
    "columns": "data.columns",
    "start_from": "model.start_from",
}


def run(options: argparse.Namespace) -> None:
    config = config_of(options)
    if not config.keys() & {"data.path", "data.name"}:
        raise UserError(
            "Say what to train: `icsl train --config demo`, `--config FILE`, or `icsl train DATA`."
        )
    train(config, options)


def config_of(options: argparse.Namespace) -> dict[str, Any]:
    """Every key if there is a config file, and otherwise only those that flags set."""
    overrides = {
        name.removeprefix("config."): value
        for name, value in vars(options).items()
        if name.startswith("config.")
    }
    overrides |= {
        key: value for flag, key in _KEYS_OF_FLAGS.items() if (value := getattr(options, flag))
    }
    overrides |= dict(map(_test_key, filter(None, options.test)))
    return flatten(asdict(read_config(options.config, overrides))) if options.config else overrides


def _test_key(given: str) -> tuple[str, str]:
    named = re.fullmatch(r"([\w-]+)=(.+)", given, re.DOTALL)
    if named and not Path(given).exists():
        return f"{TESTS}.{named[1]}", named[2]
    return "data.test_path", given


def train(config: dict[str, Any], options: argparse.Namespace) -> None:
    shows_test = make_settings(config).train.score_test
    # Imported late, so that a mistake in the config is reported before JAX has loaded.
    from icsl_jax.training import folds, hosts
    from icsl_jax.training.train import run as run_training

    hosts.join(options.coordinator, options.num_processes, options.process_id)
    if options.folds is not None:
        with showing_progress() as on_progress:
            place, metrics = folds.cross_validate(
                config, options.folds, options.workdir, on_progress, options.trust_code
            )
        if metrics:
            each = {f"fold {number}": scores for number, scores in enumerate(metrics["folds"], 1)}
            print_scores({"all folds": metrics["test"], **each})
            print(f"The folds' runs are in {place}. For a model to use, train without --folds.")
        return
    with showing_progress() as on_progress:
        folder, metrics = run_training(config, options.workdir, on_progress, options.trust_code)
    if not metrics:
        return
    # A run may hold test scores from before, and this command was asked to show none.
    tests = {"test": metrics["test"], **metrics.get("tests", {})} if shows_test else {}
    print_scores({name: each for name, each in ({"dev": metrics["dev"]} | tests).items() if each})
    if not (metrics["dev"] or metrics["test"] or metrics.get("tests")):
        print("It trained on every line, so none is left to score. --folds 5 gives an estimate.")
    ran = metrics["train"]
    has_own_heads = folder.model.joinpath(METHOD).exists()
    print(
        f"Kept epoch {ran['best_epoch']}. {ran['steps']} steps took {ran['seconds']:.0f} s, "
        f"at {ran['tokens_per_second']:,.0f} pieces a second.\n"
        f"Report: {folder.report}\n"
        f'Try it: icsl predict {shlex.quote(str(folder.path))} "your text"'
        + " --trust-code"
        * has_own_heads
    )
