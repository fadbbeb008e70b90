"""From a config to a trained model, top to bottom. step.py is the update; loop.py repeats it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from icsl_jax.config.method_patches import Snapshot
from icsl_jax.data.loading import Data
from icsl_jax.inference.custom_code import make_model
from icsl_jax.inference.loading import load
from icsl_jax.model import compiling
from icsl_jax.model.joint import JointModel
from icsl_jax.part import BEFORE_THE_STEPS, HOOKS
from icsl_jax.parts import make_recipe
from icsl_jax.report.progress import OnProgress, notebook_bar
from icsl_jax.training import checks, hosts, parallel
from icsl_jax.training.blocks import steps_per_call
from icsl_jax.training.callbacks import OnLog
from icsl_jax.training.custom_params import with_custom_params
from icsl_jax.training.feed import make_feed
from icsl_jax.training.initialization import find_initial
from icsl_jax.training.loop import fit
from icsl_jax.training.optimizer import tabulate
from icsl_jax.training.param_layout import Vocabulary
from icsl_jax.training.resolve import ResolvedConfig, resolve_config
from icsl_jax.training.resuming import read_so_far
from icsl_jax.training.run import FinishedMeanwhileError, Run
from icsl_jax.training.sampling import round_steps
from icsl_jax.training.setup import TrainSetup, find_splitting, labels_given, make_spec
from icsl_jax.training.shipping import needed_inputs
from icsl_jax.training.start import run_prepare, starting_params
from icsl_jax.training.step import State, TrainFns


def train(
    config: Mapping[str, Any] | None = None,
    workdir: str | os.PathLike[str] | None = None,
    *,
    data: Data | None = None,
    on_progress: OnProgress | None = None,
    on_log: OnLog | None = None,
    trust_code: bool = False,
    reuse: bool = False,
) -> dict[str, Any]:
    """Train as `config` says, and return what the run's metrics.json holds.

    Keys that `config` leaves out are chosen to suit the data. `data` replaces the config's, as in
    `{"train": records}`. `on_log` gets each line of the log, and stops the run by returning `True`.
    An unfinished run is resumed, and a finished one only read; `workdir` alone is enough for that.
    `trust_code` lets a stored run or model run its method, and `reuse` accepts a run that this
    package trained before an edit. Of several hosts, all but the first return `{}`.
    """
    resolved = resolve_config(config, workdir, data, trust_code)
    return run_training(resolved, on_progress or notebook_bar(), on_log, reuse)


def run_training(
    config: ResolvedConfig,
    on_progress: OnProgress | None,
    on_log: OnLog | None = None,
    reuse: bool = False,
) -> dict[str, Any]:
    run = Run(config, on_progress, on_log, reuse)
    with compiling.deterministic(config.settings.train.deterministic):
        if run.is_finished():
            return run.revisit(prepare)
        setup, state = prepare(config)
        with suppress(FinishedMeanwhileError), run.open(setup) as loop:
            state = run.restore(loop, state)
            with parallel.explaining_out_of_memory(), config.clock.phase("feeding"):
                state = parallel.replicate(setup.fns.stack(state))
                fit(loop, state)
            del state
            return run.finish(loop)
        return run.revisit(prepare)


def prepare(config: ResolvedConfig) -> tuple[TrainSetup, State]:
    """All that the steps are made from, and the state that the first one starts from."""
    settings, splits, train = config.settings, config.splits, config.settings.train
    package = Snapshot() if config.method else None
    recipe = make_recipe(settings, splits, config.method)

    # A pretrained encoder gets new heads, for the data's labels or for another model's.
    load_model = cache(partial(load, precision=train.precision, trust_code=config.trust_code))
    given = labels_given(recipe, load_model)
    splitting = find_splitting(config, given)
    initial = find_initial(settings, splitting, splits.texts(), config.origin)
    hashes = config.hashes | {"encoder": initial.sha256}
    hosts.check_agreement(config.stored_settings, hashes)
    spec = make_spec(config, recipe, initial, splitting, given)
    plain = initial.params(JointModel(spec.network), spec)

    # Each part may add examples and set weights, by what the encoder makes of the data.
    with config.clock.phase("preparing"):
        recipe, spec, start = run_prepare(config, recipe, spec, plain, load_model, initial)

    # The parts may replace the heads, add parameters and change the step.
    spec, model = make_model(spec, recipe)
    fns = TrainFns.of(model, recipe, start.logit_offsets)
    spec = checks.before_data(fns, recipe, model, spec, splits)
    params = initial.params(model, spec) if model.custom.heads else plain
    params = starting_params(recipe, params, plain, start)
    spec, fns, params = with_custom_params(spec, fns, params, initial.custom_params)
    shipped = needed_inputs(spec, config.method, recipe, splits.texts())

    # Train is augmented, its words become tokens, and those are laid out in rows.
    with config.clock.phase("preparing"):
        so_far = read_so_far(config, hashes, params)
        feed = make_feed(recipe, spec, start, so_far)
        hosts.check_agreement(config.stored_settings, {"tokens": str(feed.examples.ids.sum())})

    # Only the word embeddings that the data uses are trained.
    own_ids = [texts.ids.ravel()] if (texts := model.custom.texts) else []
    vocabulary = Vocabulary.of(np.concatenate([feed.examples.ids, *own_ids]), params, so_far.ids)
    params, steps = vocabulary.shrink(params), feed.timeline.steps
    with config.clock.phase("compiling"):
        params = checks.with_state(fns, params)
        checked = checks.before_steps(fns, params, vocabulary, feed, config.method, package)

    rates = tabulate(fns.schedule(steps), steps)
    if not start.learns:  # A run takes at least one step.
        feed, rates = replace(feed, timeline=replace(feed.timeline, steps=1)), np.zeros_like(rates)
    state = State(params, fns.initial_optimizer_state(params, rates))
    if parallel.on_accelerator():  # A CPU would copy each layer's weights out of a stack.
        fns = fns.with_stacks(state)
    stretch = feed.timeline.steps_per_epoch
    if hook := recipe.hook("sample_weights"):
        fns, stretch = replace(fns, finds_errors=True), round_steps(hook, feed.timeline)
    per_call = steps_per_call(params, feed.plan, stretch)
    recipe = recipe.only(HOOKS.keys() - BEFORE_THE_STEPS)  # The others may hold a whole model.
    setup = TrainSetup(
        *(config, hashes, recipe, spec, model, fns, feed, vocabulary, rates, per_call),
        *(start.further_examples(), shipped, start.users_lines(), initial.folder, checked),
    )
    checks.try_on_model(setup, params)
    return setup, state
