"""From a config to a trained model, top to bottom. step.py is the update; loop.py repeats it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from icsl_jax.config.method_patches import Snapshot
from icsl_jax.data.examples import tag_paths
from icsl_jax.data.loading import Data
from icsl_jax.data.synonym_examples import synonym_examples
from icsl_jax.inference.own_code import make_model
from icsl_jax.inference.viterbi import transition_scores
from icsl_jax.model import compiling
from icsl_jax.model.dense import uses_bfloat16
from icsl_jax.model.spec import TRANSITIONS
from icsl_jax.report.progress import OnProgress, notebook_bar
from icsl_jax.training import checks, hosts, parallel
from icsl_jax.training.blocks import steps_per_call
from icsl_jax.training.callbacks import OnLog
from icsl_jax.training.distil import Teacher
from icsl_jax.training.feed import make_feed
from icsl_jax.training.few_shot import few_shot_init
from icsl_jax.training.initialization import find_initial
from icsl_jax.training.loop import fit
from icsl_jax.training.optimizer import tabulate
from icsl_jax.training.own_params import with_own_params
from icsl_jax.training.param_layout import Vocabulary
from icsl_jax.training.resolve import ResolvedConfig, resolve_config
from icsl_jax.training.resuming import read_so_far
from icsl_jax.training.run import FinishedMeanwhileError, Run
from icsl_jax.training.setup import TrainSetup, find_splitting, make_spec
from icsl_jax.training.shipping import needed_inputs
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
    `trust_code` is for a stored method file or a teacher, and `reuse` for a run that this package
    trained before an edit. Of several hosts only the first returns the metrics, the others `{}`.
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
    method = config.method
    package = Snapshot() if method else None

    # A pretrained encoder gets new heads. A method may replace those, and much else.
    teacher = None
    if settings.distil.teacher:
        teacher = Teacher(settings, config.trust_code, splits.unlabelled)
    splitting = find_splitting(config, teacher)
    initial = find_initial(settings, splitting, splits.texts(), config.origin)
    hashes = config.hashes | {"encoder": initial.sha256}
    hosts.check_agreement(config.stored_settings, hashes)
    spec = make_spec(config, initial, splitting, teacher)
    spec, model = make_model(spec, method, settings)
    bfloat16, dropout = uses_bfloat16(train.precision), settings.model.dropout
    in_training = replace(model, dropout=dropout, bfloat16=bfloat16, remat=train.remat)
    fns = TrainFns(in_training, settings, method)
    spec = checks.before_data(fns, model, spec, splits)
    shipped = needed_inputs(spec, method, settings, splits.texts())
    params = initial.params(model, spec)

    with config.clock.phase("preparing"):
        so_far = read_so_far(config, hashes, params)
        # What the encoder already makes of the examples and the labels gives the head its start.
        params, few_shot = few_shot_init(config, spec, model, params, initial.warm_start)
        fns = replace(fns, model=replace(in_training, without_examples=few_shot.without_examples))
        originals = [*splits.train, *few_shot.names, *few_shot.pseudo_labelled]
        originals += synonym_examples(splits.train, splits.synonyms, splits.lookups, splitting)
        if spec.network.slot_head == "bigram":
            paths = tag_paths(splits.train, spec.aligner.splitting, spec.labels)
            params[TRANSITIONS] = transition_scores(paths, spec.network.num_tags)

        # Train is augmented, its words become tokens, and those are laid out in rows.
        examples, plan, timeline = make_feed(config, spec, originals, teacher, so_far)
        fns, params = with_own_params(fns, params)

    # Only the word embeddings that the data uses are trained.
    own_ids = [texts.ids.ravel()] if (texts := model.own.texts) else []
    vocabulary = Vocabulary.of(np.concatenate([examples.ids, *own_ids]), params, so_far.ids)
    params = vocabulary.shrink(params)
    with config.clock.phase("compiling"):
        checked = checks.before_steps(
            fns, params, vocabulary, examples, plan, timeline.steps, package
        )

    rates = tabulate(fns.schedule(timeline.steps), timeline.steps)
    if few_shot.is_final:  # A run takes at least one step.
        timeline, rates = replace(timeline, steps=1), np.zeros_like(rates)
    state = State(params, fns.initial_optimizer_state(params, rates))
    if parallel.on_accelerator():  # A CPU would copy each layer's weights out of a stack.
        fns = fns.with_stacks(state)
    parts = (config, hashes, spec, model, fns, examples, plan, timeline, vocabulary, rates)
    unlabelled = teacher.unlabelled if teacher else few_shot.pseudo_labelled
    lines = [*splits.train, *unlabelled]
    per_call = steps_per_call(params, plan, timeline.steps_per_epoch)
    return TrainSetup(*parts, few_shot, per_call, shipped, lines, initial.folder, checked), state
