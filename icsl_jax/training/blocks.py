"""Grouping steps into blocks, one for each call of the compiled program."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Int

from icsl_jax.data.batch import Batch, Layout, assemble
from icsl_jax.data.examples import Examples
from icsl_jax.data.labels import NO_LABEL
from icsl_jax.data.plan import Indices, Plan, Shape
from icsl_jax.model.spec import WORD_EMBEDDINGS, Params
from icsl_jax.training import parallel

MOST_STEPS = 64
_CPU_WORK, _ACCELERATOR_WORK = 1e9, 4e12
"""Weights times tokens that a device gets through in a few tenths of a second at most."""
_MOST_IDLE = 0.02
"""The share of turns that may go to waste for a rarer shape."""


def steps_per_call(params: Params, plan: Plan, stretch: int) -> int:
    """Enough that the host's time for a call hardly counts. It is the same on every host.

    A block that ends early takes as long as a full one, so few must. One always ends after a
    `stretch` of steps, such as an epoch.
    """
    if plan.batching == "bucket":
        return 1  # Its shape changes with nearly every step.
    weights = sum(array.size for name, array in params.items() if name != WORD_EMBEDDINGS)
    tokens = plan.shape.rows * plan.shape.width / jax.device_count()
    fitting = (_ACCELERATOR_WORK if parallel.on_accelerator() else _CPU_WORK) / (weights * tokens)
    # A batch of the rarer shape cuts a block short, by half on average.
    rare = sum(plan.layout(batch)[1] != plan.shape for batch in plan.dealt)
    affordable = 2 * _MOST_IDLE * len(plan.dealt) / rare if rare else MOST_STEPS
    most = max(1, int(min(MOST_STEPS, fitting, affordable, stretch)))
    return min(range(most, most // 2, -1), key=lambda steps: -stretch % steps)


@dataclass(frozen=True)
class StepBlock:
    """Steps in a row that have one shape."""

    steps: range
    chosen: list[Indices]
    layouts: list[Layout]
    shape: Shape
    capacity: int
    """How many steps its arrays hold, which is the same for every block of its shape."""

    def batches(self, examples: Examples) -> Batch:
        """This host's rows, with a first axis for `capacity` steps."""
        host, hosts = jax.process_index(), jax.process_count()
        height, before, rows = self.shape.rows // hosts, 0, []
        for chosen, layout in zip(self.chosen, self.layouts, strict=True):
            own = [[before + member for member in row] for row in layout.rows[host::hosts]]
            rows += own + [[]] * (height - len(own))
            before += len(chosen)
        together, sequences = Layout(rows, self.shape.width), np.concatenate(self.chosen)
        batch = assemble(examples, sequences, together, len(rows), self.shape.per_row)
        return jax.tree.map(
            lambda array: _padded(
                array.reshape(len(self.steps), height, *array.shape[1:]), self.capacity
            ),
            batch,
        )

    def counts(self, examples: Examples) -> dict[str, np.ndarray]:
        """Of the built-in terms, on all hosts. That spares the step an exchange between devices."""
        sequences = np.concatenate(self.chosen)
        labels = {
            "intent": examples.intents[sequences] != NO_LABEL,
            "slot": examples.tag_counts[sequences],
        }
        return {name: _padded(self._sums(each), self.capacity) for name, each in labels.items()}

    def by_sequence(self, by_place: ArrayLike) -> tuple[Indices, np.ndarray]:
        """Its sequences, and their values in an array that is laid out as all hosts' batches."""
        hosts, places = jax.process_count(), []
        by_row = np.reshape(np.asarray(by_place), (self.capacity, hosts, -1, self.shape.per_row))
        for step, (chosen, layout) in enumerate(zip(self.chosen, self.layouts, strict=True)):
            places += [
                (chosen[member], step, number % hosts, number // hosts, place)
                for number, row in enumerate(layout.rows)
                for place, member in enumerate(row)
            ]
        sequences, *where = np.array(places).T
        return sequences, by_row[tuple(where)]

    def tokens(self, examples: Examples) -> list[int]:
        return self._sums(examples.lengths[np.concatenate(self.chosen)]).tolist()

    def _sums(self, by_sequence: np.ndarray) -> Int[np.ndarray, " steps"]:
        starts = np.cumsum([0, *map(len, self.chosen[:-1])])
        return np.add.reduceat(by_sequence, starts, dtype=np.int32)


def _padded(by_step: np.ndarray, capacity: int) -> np.ndarray:
    """The steps past the block's last are all padding."""
    padded = np.zeros((capacity, *by_step.shape[1:]), by_step.dtype)
    padded[: len(by_step)] = by_step
    return padded


def make_blocks(
    plan: Plan, seed: int, steps: range, capacity: int, stops: Callable[[int], bool]
) -> Iterator[StepBlock]:
    """A block ends when it is full, and after each step that `stops`. A rarer shape goes alone."""
    batches: list[Indices] = []
    layouts: list[Layout] = []
    for step, chosen in plan.batches(seed, steps):
        layout, shape = plan.layout(chosen)
        if shape != plan.shape:
            if batches:
                yield StepBlock(
                    range(step - len(batches), step), batches, layouts, plan.shape, capacity
                )
            yield StepBlock(range(step, step + 1), [chosen], [layout], shape, capacity=1)
            batches, layouts = [], []
            continue
        batches.append(chosen)
        layouts.append(layout)
        if len(batches) == capacity or step == steps[-1] or stops(step):
            yield StepBlock(
                range(step + 1 - len(batches), step + 1), batches, layouts, shape, capacity
            )
            batches, layouts = [], []
