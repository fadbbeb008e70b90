"""From a config to a trained model, top to bottom. step.py is the update; loop.py repeats it."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax

from icsl_jax.data.examples import labelled_examples, tag_paths
from icsl_jax.data.loading import Data
from icsl_jax.data.plan import make_plan
from icsl_jax.data.swapping import with_swapped_copies
from icsl_jax.data.synonym_examples import synonym_examples
from icsl_jax.inference.viterbi import transition_scores
from icsl_jax.model.dense import uses_bfloat16
from icsl_jax.model.joint import make_model
from icsl_jax.model.spec import TRANSITIONS
from icsl_jax.report.progress import OnProgress, notebook_bar
from icsl_jax.storage.trained_lines import record_lines
from icsl_jax.training import hosts, method_checks, parallel
from icsl_jax.training.blocks import steps_per_call
from icsl_jax.training.callbacks import OnLog
from icsl_jax.training.distil import Teacher
from icsl_jax.training.few_shot import few_shot_init
from icsl_jax.training.initialization import find_initial
from icsl_jax.training.loop import fit
from icsl_jax.training.optimizer import tabulate
from icsl_jax.training.own_heads import needed_inputs
from icsl_jax.training.param_layout import Vocabulary
from icsl_jax.training.resolve import ResolvedConfig, resolve_config
from icsl_jax.training.run import Run
from icsl_jax.training.setup import Timeline, TrainSetup, find_splitting, make_spec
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
    if run.is_finished():
        return run.revisit(prepare)
    setup, state = prepare(config)
    with run.open(setup) as loop:
        state = run.restore(loop, state)
        with parallel.explaining_out_of_memory(), config.clock.phase("feeding"):
            state = parallel.replicate(setup.fns.stack(state))
            fit(loop, state)
        del state
        return run.finish(loop)


def prepare(config: ResolvedConfig) -> tuple[TrainSetup, State]:
    """All that the steps are made from, and the state that the first one starts from."""
    settings, splits, train = config.settings, config.splits, config.settings.train

    # A pretrained encoder gets new heads. A method may replace those, the loss or the optimiser.
    teacher = Teacher(settings, config.trust_code) if settings.distil.teacher else None
    splitting, as_typed = find_splitting(config, teacher), config.origin["reads_as_typed"]
    initial = find_initial(settings, splitting, splits.train, as_saved=as_typed)
    hashes = config.hashes | {"encoder": initial.sha256}
    hosts.check_agreement(config.stored_settings, hashes)
    spec = make_spec(config, initial, splitting, teacher)
    model = make_model(spec.network, config.method, settings)
    bfloat16, dropout = uses_bfloat16(train.precision), settings.model.dropout
    in_training = replace(model, dropout=dropout, bfloat16=bfloat16, remat=train.remat)
    fns = TrainFns(in_training, settings, config.method)
    method_checks.check_heads(fns, splits.train, spec.aligner)
    shipped = needed_inputs(spec.network, config.method, settings)
    params = initial.params(model, spec)

    with config.clock.phase("preparing"):
        # With few examples, what the encoder already makes of them gives the head its start.
        params, few_shot = few_shot_init(config, spec, model, params, initial.warm_start)
        originals = [*splits.train, *few_shot.names]
        if as_typed:
            originals += synonym_examples(splits.train, splits.synonyms, splits.lookups, splitting)
        utterances = list(with_swapped_copies(originals, train.swapped_copies, splits.lookups))

        # Words become tokens, and each word's tag goes to its first token.
        if teacher:
            shard = teacher.examples(hosts.own_shard(teacher.with_unlabelled(utterances)), spec)
        else:
            shard = labelled_examples(hosts.own_shard(utterances), spec.aligner, spec.labels)
        examples = hosts.gather_examples(shard)
        if spec.network.slot_head == "bigram":
            paths = tag_paths(splits.train, spec.aligner.splitting, spec.labels)
            params[TRANSITIONS] = transition_scores(paths, spec.network.num_tags)

        # Sequences are laid out in rows by padding, bucketing or packing: `train.batching`.
        shards = jax.device_count() * train.accumulation
        plan = make_plan(examples.lengths, train.batch_size, train.batching, shards)

    # An epoch is as long as train itself, however many swapped copies it draws from.
    steps_per_epoch = math.ceil(len(plan.dealt) / (1 + train.swapped_copies))
    steps = train.epochs * steps_per_epoch
    timeline = Timeline(steps_per_epoch, min(steps, train.max_steps or steps))

    # Only the word embeddings that the data uses are trained.
    vocabulary = Vocabulary.of(examples.ids, params)
    params = vocabulary.shrink(params)
    with config.clock.phase("compiling"):
        method_checks.check_training(fns, params, vocabulary, examples, timeline.steps, shards)

    rates = tabulate(fns.schedule(timeline.steps), timeline.steps)
    state = State(params, fns.initial_optimizer_state(params, rates))
    if parallel.on_accelerator():  # A CPU would copy each layer's weights out of a stack.
        fns = fns.with_stacks(state)
    parts = (spec, model, fns, examples, plan, timeline, vocabulary, rates, few_shot)
    lines = record_lines([*splits.train, *(teacher.unlabelled if teacher else ())], initial.folder)
    per_call = steps_per_call(params, plan, steps_per_epoch)
    return TrainSetup(config, hashes, *parts, per_call, shipped, lines), state
