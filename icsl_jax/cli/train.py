"""`icsl train` and `icsl distil`."""

import argparse
import re
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

from icsl_jax.cli.output import print_scores
from icsl_jax.config.files import read_config
from icsl_jax.config.method_file import METHOD
from icsl_jax.config.settings import SOURCE_KEYS, TESTS, check_value, flatten
from icsl_jax.data import sources
from icsl_jax.errors import UserError
from icsl_jax.report.progress import showing_progress
from icsl_jax.storage.command import Command
from icsl_jax.storage.provenance import describe_other_code
from icsl_jax.storage.run_folder import RunFolder, find_models, training_settings
from icsl_jax.storage.run_metrics import describe_stop, score_columns, scored_splits
from icsl_jax.storage.sharing import is_hidden

_KEYS_OF_FLAGS = {
    "data": "data.path",
    "dev": "data.dev_path",
    "labels": "data.labels",
    "format": "data.format",
    "encoding": "data.encoding",
    "columns": "data.columns",
    "start_from": "model.start_from",
}
# How its tokenizer was set up is the teacher's own affair.
_NOT_INHERITED = ("data.lowercase", "data.special_tokens")
_OF_ITS_DATA = (*SOURCE_KEYS, TESTS, "data.shots", "data.fraction", "data.dev_share", "data.fold")
"""The beginnings of keys."""
_NONE_LEFT = "It trained on every example, so none is left to score. --folds 5 gives an estimate."
_NO_EXAMPLES = "There are no examples to score it on. Once you have some, give them as --test."


def run_train(options: argparse.Namespace) -> None:
    config = _config_of(options)
    if not Command.typed(config).names_data:
        if not options.workdir:
            raise UserError(
                "Say what to train: `icsl train --config demo`, `--config FILE`, `icsl train DATA` "
                "or `icsl train --labels FILE`. To resume a run, give its --workdir."
            )
        run, first_fold = (RunFolder(Path(options.workdir, name)) for name in ("", "fold-1"))
        if options.folds is None and first_fold.exists() and not run.exists():
            options.folds = first_fold.read_config()["data"]["folds"]
    _train(config, options)


def _config_of(options: argparse.Namespace) -> dict[str, Any]:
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


def _train(config: dict[str, Any], options: argparse.Namespace) -> None:
    for key, value in config.items():
        check_value(key, value)
    # Imported late, so that a mistake in the config is reported before JAX has loaded.
    from icsl_jax.training import cluster, folds
    from icsl_jax.training.resolve import resolve_config
    from icsl_jax.training.train import run_training

    cluster.join(options.coordinator, options.num_processes, options.process_id)
    if options.folds is not None:
        with showing_progress() as on_progress:
            place, metrics = folds.cross_validate(
                config,
                options.folds,
                options.workdir,
                on_progress,
                options.trust_code,
                options.reuse,
            )
        if metrics:
            each = {f"fold {number}": scores for number, scores in enumerate(metrics["folds"], 1)}
            print_scores({"all folds": metrics["test"], **each})
            _print_other_code([RunFolder(place / name.replace(" ", "-")) for name in each])
            print(f"The folds' runs are in {place}. For a model to use, train without --folds.")
        return
    resolved = resolve_config(config, options.workdir, trust_code=options.trust_code)
    with showing_progress() as on_progress:
        metrics = run_training(resolved, on_progress, reuse=options.reuse)
    folder, shows_test = resolved.folder, resolved.settings.train.score_test
    if not metrics:
        return
    # A run may hold test scores from before, and this command was asked to show none.
    print_scores(score_columns(metrics, scored_splits(metrics) if shows_test else ["dev"]))
    _print_other_code([folder])
    if stop := describe_stop(metrics):
        print(stop)
    if not (metrics["dev"] or metrics["test"] or metrics.get("tests")):
        print(_NONE_LEFT if resolved.splits.train else _NO_EXAMPLES)
    ran = metrics["train"]
    trust = " --trust-code" if folder.model.joinpath(METHOD).exists() else ""
    if ran["steps"] > 1 or resolved.splits.train:
        print(
            f"Kept epoch {ran['best_epoch']}. {ran['steps']} steps took {ran['seconds']:.0f} s, "
            f"at {ran['tokens_per_second']:,.0f} tokens a second."
        )
    print(
        f"Report: {folder.report}\n"
        f'Try it: icsl predict {shlex.quote(str(folder.path))} "your text"{trust}'
    )


def _print_other_code(runs: list[RunFolder]) -> None:
    for other in sorted({describe_other_code(run.read_config()) for run in runs} - {""}):
        print(f"† These scores come from training by {other}.")


def run_distil(options: argparse.Namespace) -> None:
    stored = flatten(training_settings(find_models(options.teacher)[0])["data"], "data.")
    given = _config_of(options)
    skipped = (*_NOT_INHERITED, *(_OF_ITS_DATA if options.data else ()))
    config: dict[str, Any] = {
        key: value for key, value in stored.items() if not key.startswith(skipped)
    }
    config |= given | {"distil.teacher": options.teacher}
    if options.unlabelled:
        config["distil.unlabelled_path"] = options.unlabelled
    path = config["data.path"] or ("" if config["data.name"] else config.get("data.labels"))
    is_here = sources.exists(path) if path else config["data.name"]
    if not options.data and (not is_here or any(map(is_hidden, config.values()))):
        what = "local data" if is_here or is_hidden(path) else path or "data in memory"
        raise UserError(
            f"The teacher was trained on {what}, which is not here. Give that data: icsl distil "
            f"{options.teacher} DATA"
        )
    _train(config, options)
