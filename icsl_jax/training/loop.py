"""The training loop, which every host runs. Only the lead has callbacks."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any

import jax
import numpy as np

from icsl_jax.config.keys import Settings
from icsl_jax.data.plan import Plan, Shape
from icsl_jax.errors import UserError
from icsl_jax.inference.batching import Forwarded
from icsl_jax.model.spec import Params
from icsl_jax.storage.log import Record
from icsl_jax.system.clock import OrderedExecutor
from icsl_jax.system.hardware import release_freed_memory
from icsl_jax.training import hosts, parallel
from icsl_jax.training.blocks import StepBlock, make_blocks
from icsl_jax.training.feed import Timeline
from icsl_jax.training.preemption import Preemption
from icsl_jax.training.sampling import Sampler
from icsl_jax.training.setup import TrainSetup
from icsl_jax.training.step import ERRORS, Constants, Losses, State, StepInputs

logger = logging.getLogger(__name__)


class Callback:
    """Work between steps. Lines of the log reach it in order, however far the steps run ahead."""

    def on_compile(self, params: Params) -> None:
        """The step is about to be compiled, which leaves time for work in the background."""

    def on_steps(self, records: Sequence[Record]) -> None:
        """The log's lines for some steps."""

    def on_epoch(self, record: Record, params: Params, dev: Forwarded) -> None:
        """The log's line for an epoch, the weights that it ended with, and their outputs on dev."""

    def needs_state(self, step: int) -> bool:
        return False

    def on_state(self, step: int, state: State) -> None:
        """Some callback needs the state after `step`. The next step will overwrite it."""


@dataclass
class Loop:
    """What the loop and its callbacks share."""

    setup: TrainSetup
    executor: OrderedExecutor
    timeline: Timeline
    """The setup's, until a stop cuts it short."""
    sampler: Sampler | None
    callbacks: list[Callback] = field(default_factory=list)
    step: int = 0
    """The last that has been logged."""
    tokens: int = 0
    can_stop: bool = False
    is_asked_to_stop: bool = False
    is_preempted: bool = False
    batches: dict[int, list[list[int]]] = field(default_factory=dict)
    """Those that a part has chosen for the latest epochs. They may follow from weights now gone."""
    records: dict[str, str] = field(default_factory=dict)
    """What `after_epoch` has given so far."""

    @property
    def is_done(self) -> bool:
        return self.step == self.timeline.steps

    def can_stop_after(self, step: int) -> bool:
        """Several hosts must wait to agree on a stop, so they do it only as an epoch ends."""
        return self.can_stop and (jax.process_count() == 1 or self.setup.timeline.ends_epoch(step))

    def stop_if_asked(self, step: int) -> None:
        if self.is_asked_to_stop and self.can_stop_after(step):
            self.timeline = replace(self.timeline, steps=step)


def fit(loop: Loop, state: State) -> None:
    """`state` is on the devices, and is used up. SIGTERM ends the process after a checkpoint."""
    with Preemption() as preemption:
        _take_steps(loop, state, preemption)
        if loop.is_preempted and hosts.is_lead():
            logger.warning("Stopped by SIGTERM. The same command resumes after step %d.", loop.step)
        hosts.wait_for_all()  # A host that ended sooner would cut off the lead's checkpoint.


def _take_steps(loop: Loop, state: State, preemption: Preemption) -> None:
    setup, clock, callbacks = loop.setup, loop.setup.config.clock, loop.callbacks
    constants = parallel.replicate(make_constants(setup))
    compiled: dict[Shape, jax.stages.Compiled] = {}
    unread: list[tuple[StepBlock, Losses]] = []

    def read_losses() -> None:
        while unread:
            _report(loop, *unread.pop())

    ends = partial(_ends_block, setup, profiled_steps(setup.settings, loop.step))
    blocks = (
        block
        for plan, steps in _plans(loop, lambda: state.params, read_losses)
        for block in make_blocks(plan, setup.settings.seed, steps, setup.steps_per_call, ends)
    )
    for number, block in enumerate(blocks, 1):
        arguments, step = make_arguments(setup, block, constants), block.steps[-1]
        if block.shape not in compiled:
            read_losses()
            for callback in callbacks if not compiled else ():
                callback.on_compile(state.params)
            with clock.phase("compiling"):
                compiled[block.shape] = parallel.compile_steps(setup.fns, state, *arguments)
                release_freed_memory()
            loop.executor.wait()
            preemption.defer()

        # A block starts before the last one's losses are read, so the device need not wait.
        with clock.phase("steps"):
            is_preempted = preemption.ask()
            state, losses = compiled[block.shape](state, *arguments)
        read_losses()
        loop.is_preempted = is_preempted()
        unread.append((block, losses))
        if loop.can_stop and not setup.is_async:
            read_losses()  # A slow step must not follow the one that was asked to be the last.
        if number in (2, 3) and not setup.is_async:
            release_freed_memory()  # The first step's scratch memory is not used again.

        if any(callback.needs_state(step) for callback in callbacks):
            read_losses()
            _hand_over(loop, step, state)
        if loop.is_preempted or (loop.can_stop_after(step) and hosts.from_lead(loop.is_done)):
            break
    read_losses()
    loop.executor.wait()


def _plans(
    loop: Loop, params: Callable[[], Params], catch_up: Callable[[], None]
) -> Iterator[tuple[Plan, range]]:
    """One for all the steps that are left, or else each round's or epoch's as that begins."""
    setup, steps = loop.setup, range(loop.step + 1, loop.timeline.steps + 1)
    if loop.sampler:
        for each in loop.sampler.rounds(steps):
            yield each
            catch_up()
        return
    if not (hook := setup.recipe.hook("batches")):
        yield setup.feed.plan, steps
        return

    def choose(epoch: int) -> list[list[int]]:
        if epoch not in loop.batches:
            trained = setup.fns.stacks.unstack(parallel.to_host(params(), copy=True))
            loop.batches[epoch] = setup.feed.choose(hook, setup.predictor(trained), epoch)
            loop.batches.pop(epoch - 2, None)  # A checkpoint may yet need the last epoch's.
        return loop.batches[epoch]

    for epoch, (first, *others) in groupby(steps, setup.timeline.epoch_of):
        batches = hosts.json_from_lead(partial(choose, epoch))
        yield (
            setup.feed.plan_of(batches, epoch, setup.settings),
            range(first, first + 1 + len(others)),
        )


def _hand_over(loop: Loop, step: int, state: State) -> None:
    loop.executor.wait()  # For the work on the last copy, so that copies cannot pile up.
    loop.stop_if_asked(step)
    for callback in loop.callbacks:
        callback.on_state(step, state)


def profiled_steps(settings: Settings, steps_done: int) -> tuple[int, ...]:
    """The steps after which a profile starts and ends. The three before it warm up."""
    return (steps_done + 3, steps_done + 8) if settings.train.profile else ()


def _ends_block(setup: TrainSetup, profiled: tuple[int, ...], step: int) -> bool:
    """Wherever a callback is sure to need the state. It is the same on every host."""
    every = setup.settings.train.checkpoint_every
    return setup.timeline.ends_epoch(step) or bool(every and step % every == 0) or step in profiled


def make_constants(setup: TrainSetup) -> Constants:
    fns, vocabulary = setup.fns, setup.vocabulary
    return Constants(
        np.uint32(setup.settings.seed),
        setup.learning_rates.astype(np.float32),
        fns.hyperparameters(),
        vocabulary if fns.reads_whole_table else vocabulary._replace(pretrained=None),
        setup.timeline.steps,
    )


def make_arguments(setup: TrainSetup, block: StepBlock, constants: Constants) -> tuple[Any, ...]:
    """What `train_steps` takes after the state."""
    batches = parallel.shard(block.batches(setup.feed.examples), setup.settings.train.accumulation)
    counts = None if setup.fns.replaces("loss") else block.counts(setup.feed.examples)
    return batches, StepInputs(block.steps[0], counts, constants), len(block.steps)


def _report(loop: Loop, block: StepBlock, losses: Losses) -> None:
    """Pass on a block's steps, up to any whose loss is not finite. That one stops every host."""
    setup, records = loop.setup, list[Record]()
    with setup.config.clock.phase("steps"):
        on_host = parallel.to_host(losses)
    if loop.sampler:
        loop.sampler.record(*block.by_sequence(on_host.pop(ERRORS)))
    by_term = {name: each.tolist() for name, each in on_host.items()}
    for index, tokens in enumerate(block.tokens(setup.feed.examples)):
        step, terms = block.steps[index], {f"{n}_loss": by_term[n][index] for n in by_term}
        if not math.isfinite(loss := sum(terms.values())):
            break
        records.append(
            {
                "step": step,
                "epoch": setup.timeline.epoch_of(step),
                "loss": loss,
                "pieces": tokens,
                "padded": block.shape.rows * block.shape.width,
                "learning_rate": float(setup.learning_rates[step - 1]),
                **terms,
            }
        )

    def tell_callbacks() -> None:
        loop.step = records[-1]["step"]
        loop.tokens += sum(record["pieces"] for record in records)
        for callback in loop.callbacks:
            callback.on_steps(records)

    if records:
        loop.executor.add(tell_callbacks)
    if len(records) < len(block.steps):
        loop.executor.wait()
        raise diverged(f"The loss is {loss}", step, setup.settings)


def diverged(symptom: str, step: int, settings: Settings) -> UserError:
    method = f" Or look for the cause in {settings.method.path}." if settings.method.path else ""
    return UserError(
        f"{symptom} at step {step}, so training has stopped. Any earlier checkpoint is kept. "
        f"Train again with a lower train.learning_rate, or with train.precision=float32.{method}"
    )
