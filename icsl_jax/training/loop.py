"""The training loop, which every host runs. Only the lead has a monitor."""

import math
from contextlib import ExitStack
from typing import Any

import jax
import numpy as np

from icsl_jax.data.plan import Shape
from icsl_jax.system.clock import Clock
from icsl_jax.system.hardware import release_freed_memory
from icsl_jax.training import hosts, parallel
from icsl_jax.training.blocks import Call, make_calls
from icsl_jax.training.experiment import Experiment
from icsl_jax.training.monitor import Monitor, diverged
from icsl_jax.training.step import Constants, Losses, State, StepInputs

PROFILED_STEPS = range(4, 9)
"""Counted from where the run starts or resumes. The steps before them warm up."""


def fit(
    experiment: Experiment, state: State, steps_done: int, monitor: Monitor | None, clock: Clock
) -> None:
    """`state` is on the devices, and is used up."""
    recipe, train, timeline = experiment.recipe, experiment.settings.train, experiment.timeline
    constants = parallel.replicate(make_constants(experiment))
    compiled: dict[Shape, jax.stages.Compiled] = {}
    unread: list[tuple[Call, Losses]] = []
    # The steps after which a profile starts and ends.
    profiled = (steps_done + PROFILED_STEPS[0] - 1, steps_done + PROFILED_STEPS[-1]) * train.profile
    has_on_log = bool(hosts.from_lead(bool(monitor and monitor.on_log)))

    def read_losses() -> None:
        while unread:
            _record(experiment, *unread.pop(), monitor, clock)

    def stops(step: int) -> bool:
        every = train.checkpoint_every
        return timeline.ends_epoch(step) or bool(every and step % every == 0) or step in profiled

    steps, seed = range(steps_done + 1, timeline.steps + 1), experiment.settings.seed
    calls = make_calls(experiment.plan, seed, steps, experiment.steps_per_call, stops)
    with ExitStack() as profiling:
        for number, call in enumerate(calls, 1):
            arguments, last = make_arguments(experiment, call, constants), call.steps[-1]
            if call.shape not in compiled:
                read_losses()
                if monitor and not compiled:
                    monitor.start_warming_up(state.params)
                with clock.phase("compiling"):
                    compiled[call.shape] = parallel.compile_steps(recipe, state, *arguments)
                    release_freed_memory()
                if monitor:
                    monitor.catch_up()

            # A call starts before the last one's losses are read, so the device need not wait.
            with clock.phase("steps"):
                state, losses = compiled[call.shape](state, *arguments)
            read_losses()
            unread.append((call, losses))
            if has_on_log and not experiment.overlaps:
                read_losses()  # A slow step must not follow the one that was asked to be the last.

            if number in (2, 3) and not experiment.overlaps:
                release_freed_memory()  # The first step's scratch memory is not used again.
            if monitor and last in profiled:
                read_losses()
                with clock.phase("saving"):
                    profiling.close()
                if last == profiled[0] and last < timeline.steps:
                    trace = jax.profiler.trace(monitor.folder.profile, create_perfetto_trace=True)
                    profiling.enter_context(trace)
            if monitor and monitor.wants_state(last):
                read_losses()
                monitor.record_state(last, state)
            may_stop = (train.patience or has_on_log) and hosts.can_agree_after(last, timeline)
            if may_stop and hosts.from_lead(monitor is not None and monitor.is_done):
                break
        read_losses()
    if monitor:
        monitor.catch_up()


def make_constants(experiment: Experiment) -> Constants:
    recipe, vocabulary = experiment.recipe, experiment.vocabulary
    return Constants(
        np.uint32(recipe.config.seed),
        experiment.learning_rates.astype(np.float32),
        recipe.hyperparameters(),
        vocabulary if recipe.replaces("loss") else vocabulary._replace(pretrained=None),
    )


def make_arguments(experiment: Experiment, call: Call, constants: Constants) -> tuple[Any, ...]:
    """What `train_steps` takes after the state."""
    examples = experiment.examples
    batches = parallel.shard(call.batches(examples), experiment.settings.train.accumulation)
    counts = None if experiment.recipe.replaces("loss") else call.counts(examples)
    return batches, StepInputs(call.steps[0], counts, constants), len(call.steps)


def _record(
    experiment: Experiment, call: Call, losses: Losses, monitor: Monitor | None, clock: Clock
) -> None:
    """Log a call's steps, up to any whose loss is not finite. That one stops every host."""
    with clock.phase("steps"):
        by_term = {name: each.tolist() for name, each in parallel.to_host(losses).items()}
    records, failure = [], None
    for index, pieces in enumerate(call.pieces(experiment.examples)):
        step, terms = call.steps[index], {f"{name}_loss": by_term[name][index] for name in by_term}
        if not math.isfinite(loss := sum(terms.values())):
            failure = diverged(f"The loss is {loss}", step, experiment.settings)
            break
        records.append(
            {
                "step": step,
                "epoch": experiment.timeline.epoch_of(step),
                "loss": loss,
                "pieces": pieces,
                "padded": call.shape.rows * call.shape.width,
                "learning_rate": float(experiment.learning_rates[step - 1]),
                **terms,
            }
        )
    if monitor:
        monitor.record_steps(records)
    if failure:
        if monitor:
            monitor.catch_up()
        raise failure
