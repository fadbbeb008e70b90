"""From a config to a trained model, top to bottom. loop.py is the loop, and step.py the update."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax

from icsl_jax.config.settings import Settings
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.examples import labelled_examples, tag_paths, transition_scores
from icsl_jax.data.labels import Labels
from icsl_jax.data.loading import Data
from icsl_jax.data.plan import make_plan
from icsl_jax.data.splits import Splits
from icsl_jax.data.swapping import with_swapped_copies
from icsl_jax.data.synonyms import Synonyms
from icsl_jax.data.words import choose_splitting, is_punctuation
from icsl_jax.errors import UserError
from icsl_jax.model.dense import uses_bfloat16
from icsl_jax.model.joint import make_model
from icsl_jax.model.spec import TRANSITIONS, ModelSpec, NetworkSpec
from icsl_jax.report.progress import Progress, Timeline, notebook_bar
from icsl_jax.storage import identity, provenance
from icsl_jax.storage.log import read_log
from icsl_jax.storage.run_folder import RunFolder
from icsl_jax.system.clock import Clock
from icsl_jax.system.hardware import release_freed_memory
from icsl_jax.training import finish, hosts, method_checks, parallel, start
from icsl_jax.training.blocks import steps_per_call
from icsl_jax.training.distil import Teacher
from icsl_jax.training.experiment import Experiment
from icsl_jax.training.initial import Initial, find_initial
from icsl_jax.training.inputs import Inputs, read_inputs
from icsl_jax.training.loop import fit
from icsl_jax.training.monitor import Monitor, OnLog
from icsl_jax.training.optimizer import tabulate
from icsl_jax.training.param_layout import Stacks, Vocabulary
from icsl_jax.training.preview import look_ahead
from icsl_jax.training.step import Recipe, State


def train(
    config: Mapping[str, Any] | None = None,
    workdir: str | os.PathLike[str] | None = None,
    *,
    data: Data | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    on_log: OnLog | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Train as `config` says, and return what the run's metrics.json holds.

    Where `config` leaves out the encoder, epochs or rate, they are chosen to suit the data.
    `data` replaces the config's, as in `{"train": records, "dev": records}`. `on_log` gets each
    line of the log, and stops the run by returning `True`. `trust_code` is for the teacher.
    An unfinished run in `workdir` is resumed, and a finished one only read. Of several hosts the
    first returns the metrics, and the others an empty dict.
    """
    if config is not None and (not hasattr(config, "items") or hasattr(config, "shape")):
        raise UserError(
            f"The config must be a dict or a ConfigDict, not a {type(config).__name__}. Load a "
            "config with load_config(), and give records as data=..."
        )
    return run(config or {}, workdir, on_progress or notebook_bar(), trust_code, data, on_log)[1]


def run(
    config: Mapping[str, Any],
    workdir: str | os.PathLike[str] | None,
    on_progress: Callable[[Progress], None] | None,
    trust_code: bool,
    data: Data | None = None,
    on_log: OnLog | None = None,
    as_first_release: bool = False,
) -> tuple[RunFolder, dict[str, Any]]:
    clock = Clock()
    inputs = read_inputs(config, clock, data, workdir, as_first_release)
    settings, _, splits, hashes, _ = inputs
    folder = RunFolder(
        identity.default_workdir(settings, hashes) if workdir is None else Path(workdir)
    )
    metrics = start.finished_metrics(folder, settings, hashes) if hosts.is_lead() else None
    if hosts.from_lead(metrics is not None and not finish.can_rebuild_model(folder)):
        return folder, _revisit(folder, settings, splits, on_log)

    initial = find_initial(settings, splits.train)
    hashes["encoder"] = initial.sha256
    hosts.check_agreement(
        identity.fingerprint(settings, hashes | {"source": provenance.SOURCE})
        + f"{settings.train.accumulation:8}"
    )
    experiment, state = prepare(inputs, initial, clock, trust_code)
    del initial
    if hosts.from_lead(metrics is not None):
        if metrics:
            finish.rebuild_model(experiment, folder, metrics)
        return folder, _revisit(folder, settings, splits, on_log)

    with ExitStack() as stack:
        monitor = None
        if hosts.is_lead():
            stack.enter_context(folder.locked())
            identity.check_belongs_to(folder, settings, hashes)
            monitor = Monitor(folder, experiment, clock, on_progress, on_log)
            start.announce(experiment, folder)
            start.record_start(folder, experiment, hashes, is_resumed=monitor.steps_done > 0)
            state = monitor.resume(state)
            stack.enter_context(closing(monitor))
        if steps_done := int(hosts.from_lead(monitor.steps_done if monitor else 0)):
            state = hosts.from_lead(state)
        if not hosts.from_lead(monitor is not None and monitor.is_done):
            with parallel.explaining_out_of_memory(), clock.phase("feeding"):
                state = parallel.replicate(experiment.recipe.stacks.stack(state))
                fit(experiment, state, steps_done, monitor, clock)
        del state
        release_freed_memory()
        metrics = finish.finish(experiment, monitor, clock) if monitor else {}
    hosts.wait_for_all()
    return folder, metrics


def _revisit(
    folder: RunFolder, settings: Settings, splits: Splits, on_log: OnLog | None
) -> dict[str, Any]:
    """The metrics of a finished run, with any test sets that are new to it."""
    if hosts.is_lead():
        finish.add_test_scores(folder, settings, splits)
        if on_log:
            for record in read_log(folder.log):
                on_log(record)
    hosts.wait_for_all()
    return (hosts.is_lead() and folder.read_metrics()) or {}


def prepare(
    inputs: Inputs, initial: Initial, clock: Clock, trust_code: bool
) -> tuple[Experiment, State]:
    """All that the steps are made from, and the state that the first one starts from."""
    settings, method, splits = inputs[:3]
    train = settings.train
    teacher = Teacher(settings, trust_code) if settings.distil.teacher else None
    spec = _model_spec(inputs, initial, teacher)

    # The pretrained encoder gets new heads. A method may replace them, or any part of the recipe.
    model = make_model(spec.network, method, settings)
    bfloat16 = uses_bfloat16(train.precision)
    in_training = replace(
        model, dropout=settings.model.dropout, bfloat16=bfloat16, remat=train.remat
    )
    recipe = Recipe(in_training, settings, method)
    method_checks.check_heads(recipe, splits.train, spec.aligner)
    params = initial.params(model, spec)

    with clock.phase("preparing"):
        # With few examples, what the encoder already makes of them gives the head its start.
        params, preview = look_ahead(inputs, spec, model, params, initial.earlier)
        lines = [*splits.train, *preview.names]
        utterances = list(with_swapped_copies(lines, train.swapped_copies, splits.lookups))

        # Words become word pieces, and each word's tag goes to its first piece.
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

    vocabulary = Vocabulary.of(examples.ids, params)
    params = vocabulary.shrink(params)
    with clock.phase("compiling"):
        method_checks.check_training(recipe, params, vocabulary, examples, timeline.steps, shards)

    learning_rates = tabulate(recipe.schedule(timeline.steps), timeline.steps)
    state = State(params, recipe.initial_optimizer_state(params, learning_rates))
    # A CPU would copy each layer's weights out of a stack. A method's optimiser expects its names.
    if parallel.on_accelerator() and not recipe.replaces("make_optimizer"):
        recipe = replace(recipe, stacks=Stacks.of(recipe.trainable(params)))
    room = steps_per_call(params, plan)
    experiment = Experiment(
        recipe,
        spec,
        model,
        splits,
        examples,
        plan,
        timeline,
        vocabulary,
        learning_rates,
        room,
        preview,
        inputs.as_first_release,
    )
    return experiment, state


def _model_spec(inputs: Inputs, initial: Initial, teacher: Teacher | None) -> ModelSpec:
    settings, method, splits = inputs[:3]
    data, model = settings.data, settings.model
    start.check_fits_encoder(settings, initial.architecture)
    max_length = min(data.max_length, initial.architecture.max_position_embeddings)
    earlier = teacher.spec if teacher else initial.earlier
    if teacher:
        labels, splitting = teacher.spec.labels.for_task(model.task), teacher.spec.aligner.splitting
    else:
        kept = earlier.labels if earlier else None
        labels = Labels.from_data(splits.train, data.intent_policy, kept)
        splitting = choose_splitting(splits.train)
    punctuation = {s.kind for u in splits.train for s in u.slots or () if is_punctuation(s.value)}
    punctuation.update((earlier and earlier.punctuation_slots) or ())
    return ModelSpec(
        NetworkSpec(
            initial.architecture,
            labels,
            model.slot_head,
            model.pooling,
            model.system,
            model.intent_head,
        ),
        Aligner(initial.tokenizer, splitting, max_length, model.system == "intent_gating"),
        synonyms=(earlier.synonyms if earlier else Synonyms()) | splits.all_synonyms(),
        own_heads=method.sha256 if method and "make_heads" in method.hooks else None,
        punctuation_slots=None if inputs.as_first_release else frozenset(punctuation),
    )
