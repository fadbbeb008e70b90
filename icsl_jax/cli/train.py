"""`icsl train`."""

import argparse
import shlex

from icsl_jax.cli.progress import showing_progress
from icsl_jax.cli.tables import print_scores
from icsl_jax.config import load_config
from icsl_jax.errors import UserError
from icsl_jax.settings import Settings, make_settings


def run(options: argparse.Namespace) -> None:
    settings = _settings(options)
    # Imported late, so that a mistake in the config is reported before JAX has loaded.
    from icsl_jax.training import hosts
    from icsl_jax.training.run import run as run_training

    hosts.join(options.coordinator, options.num_processes, options.process_id)
    with showing_progress() as on_progress:
        folder, metrics = run_training(settings, options.workdir, on_progress)
    if not metrics:
        return
    print_scores({name: metrics[name] for name in ("dev", "test") if metrics[name]})
    train = metrics["train"]
    print(
        f"Kept epoch {train['best_epoch']}. {train['steps']} steps took {train['seconds']:.0f} s, "
        f"at {train['tokens_per_second']:,.0f} pieces a second.\n"
        f"Report: {folder.report}\n"
        f'Try it: icsl predict {shlex.quote(str(folder.path))} "your text"'
    )


def _settings(options: argparse.Namespace) -> Settings:
    overrides = _overrides(options)
    if not options.config and not overrides.keys() & {"data.path", "data.name"}:
        raise UserError(
            "Say what to train: `icsl train --config demo`, `--config FILE`, or `icsl train DATA`."
        )
    return make_settings(load_config(options.config, overrides) if options.config else overrides)


def _overrides(options: argparse.Namespace) -> dict[str, str]:
    overrides = {
        name.removeprefix("config."): value
        for name, value in vars(options).items()
        if name.startswith("config.")
    }
    overrides |= {
        key: value
        for key, value in (("data.path", options.data), ("data.encoding", options.encoding))
        if value
    }
    return overrides
