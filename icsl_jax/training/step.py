"""One update, as a pure function that runs alike on one device or many."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from icsl_jax.config.keys import Settings, TrainSettings
from icsl_jax.data.batch import Batch
from icsl_jax.model import compiling
from icsl_jax.model.dense import uses_bfloat16
from icsl_jax.model.joint import JointModel, Output
from icsl_jax.model.spec import TRANSITIONS, Params
from icsl_jax.recipe import Hook, Recipe, merged
from icsl_jax.training.forward import Forward
from icsl_jax.training.loss import Term, merged_loss, sequence_errors
from icsl_jax.training.optimizer import default_optimizer, default_schedule, from_table
from icsl_jax.training.param_layout import SMALL, Stacks, StateStacks, Vocabulary, unallocated_zeros

STEP_HOOKS = (
    *("adapt", "make_heads", "make_params", "effective_params", "is_frozen", "loss"),
    *("make_schedule", "make_optimizer", "update_state", "scored_params"),
)
_STATE = "state_of_part_"
"""A part's state lies among the parameters, so that whatever holds or stores those has it too."""
_HYPERPARAMETERS = ("head_rate_factor", "slot_loss_weight", "weight_decay", "adam_epsilon")
_IN_THE_STEP = (
    *("share_tag_parts", "tag_parts_rate", "clip_norm", "frozen_layers", "adam_bias_correction"),
    "accumulation",
)
"""The other keys of `train` that the built-in step reads."""


class State(NamedTuple):
    params: Params
    optimizer: optax.OptState


@dataclass(frozen=True)
class TrainFns:
    """The model, loss, schedule and optimiser: each as the recipe has it, or the built-in one."""

    model: JointModel
    config: Settings
    recipe: Recipe = field(default_factory=Recipe)
    """Only the parts that have any of `STEP_HOOKS`."""
    stacks: Stacks = field(default_factory=Stacks)
    state_stacks: StateStacks | None = None
    unsaved: frozenset[str] = frozenset()
    """The names from `make_params` that are trained, and are no part of the saved model."""
    finds_errors: bool = False
    """Whether the step gives each sequence's error too."""

    @classmethod
    def of(cls, model: JointModel, recipe: Recipe, offsets: Iterable[float]) -> "TrainFns":
        """From the model as it predicts."""
        config, offsets = recipe.config, tuple(map(float, offsets))
        in_training = replace(
            model,
            dropout=config.model.dropout,
            bfloat16=uses_bfloat16(config.train.precision),
            remat=config.train.remat,
            logit_offsets=offsets if any(offsets) else (),
        )
        return cls(in_training, config, recipe.only(STEP_HOOKS))

    def replaces(self, hook: str) -> bool:
        return bool(self.recipe.hooks(hook))

    @property
    def reads_whole_table(self) -> bool:
        return bool(self.recipe.hooks("loss", "effective_params", "adapt"))

    def forward(self, params: Params, vocabulary: Vocabulary, axis: str | None = None) -> Forward:
        """From the parameters as the step holds them."""
        trained = {name: array for name, array in params.items() if not name.startswith(_STATE)}
        accumulates = self.config.train.accumulation > 1
        return Forward(self.model, vocabulary, trained, self._effective, axis, accumulates)

    def loss(
        self, forward: Forward, params: Params, batch: Batch, key: jax.Array
    ) -> tuple[dict[str, Term], Output]:
        """`params` are as the step holds them."""
        hooks = {hook: self.state_of(hook, params) for hook in self.recipe.hooks("loss")}
        return merged_loss(hooks, forward, (forward.params_from({}), batch, key), self.config)

    def state_of(self, hook: Hook, params: Params) -> Params | None:
        prefix = self._state_prefix(hook)
        own = {n.removeprefix(prefix): a for n, a in params.items() if n.startswith(prefix)}
        return own or None

    def next_state(self, params: Params, step: Any) -> Params:
        """Each part's, from the parameters by name as that step leaves them."""
        return {
            self._state_prefix(hook) + name: array
            for hook in self.recipe.hooks("update_state")
            for name, array in merged(
                [(hook, hook(self.state_of(hook, params), self.trainable(params), step))], "arrays"
            ).items()
        }

    def _state_prefix(self, hook: Hook) -> str:
        return f"{_STATE}{self.recipe.parts.index(hook.part)}."

    def without_state(self, params: Params) -> Params:
        """With the values that are to be scored in place of the trained ones."""
        if self.replaces("scored_params"):
            params = params | compiling.jit(TrainFns.scored_values)(self, params)
        return {name: array for name, array in params.items() if not name.startswith(_STATE)}

    def scored_values(self, params: Params) -> Params:
        (hook,) = self.recipe.hooks("scored_params")
        return hook(self.trainable(params), self.state_of(hook, params))

    def as_scored(self, params: Params) -> Params:
        """The model's own parameters, from what `without_state` gives with the whole table."""
        if self.replaces("effective_params"):
            params = params | compiling.jit(TrainFns._effective)(self, params)
        return {name: array for name, array in params.items() if name not in self.unsaved}

    def _effective(self, params: Params) -> Params:
        """Only those that the parts change. Each is given what the one before it made."""
        given = params
        with jax.default_matmul_precision("highest"):
            for hook in self.recipe.hooks("effective_params"):
                given = given | hook(dict(given))
        return {name: array for name, array in given.items() if array is not params[name]}

    def schedule(self, steps: int) -> optax.Schedule:
        hook = self.recipe.hook("make_schedule")
        return hook(steps) if hook else default_schedule(self.config, steps)

    def optimizer(self, rates: Any) -> optax.GradientTransformation:
        hook, inputs = self.recipe.hook("make_optimizer"), (from_table(rates), self.model.spec)
        return hook(*inputs) if hook else default_optimizer(*inputs, self.config)

    def trainable(self, params: Params) -> Params:
        """All but the frozen parameters, which get no gradient and no optimiser state."""
        frozen: tuple[str, ...] = ()
        if self.model.spec.system == "frozen_blstm":
            frozen = ("encoder.",)
        elif count := self.config.train.frozen_layers:
            below = (name for name in params if re.match(r"encoder\.(?!layer_)", name))
            frozen = (*below, *(f"encoder.layer_{i}." for i in range(count)))
        if self.model.spec.slot_head != "crf":  # No other loss reads them.
            frozen += (TRANSITIONS,)
        frozen, hooks = (*frozen, _STATE), self.recipe.hooks("is_frozen")
        return {
            name: array
            for name, array in params.items()
            if not name.startswith(frozen) and not any(is_frozen(name) for is_frozen in hooks)
        }

    def initial_optimizer_state(self, params: Params, rates: np.ndarray) -> optax.OptState:
        init, params = self.optimizer(rates).init, self.trainable(params)
        if self.replaces("make_optimizer"):
            return jax.tree.map(np.array, jax.jit(init)(params))
        # Ours starts at zero, which needs no memory until it is on the devices.
        shapes = jax.eval_shape(init, params)
        return jax.tree.map(lambda leaf: unallocated_zeros(leaf.shape, leaf.dtype), shapes)

    def with_stacks(self, state: State) -> "TrainFns":
        """For a step that holds `state` in stacks."""
        trainable = self.trainable(state.params)
        if not self.replaces("make_optimizer"):
            return replace(self, stacks=Stacks.of(trainable))
        # It works by name, and XLA copies a stack that is taken apart and put together again.
        small = {name: array for name, array in trainable.items() if array.size <= SMALL}
        return replace(self, stacks=Stacks.of(small), state_stacks=StateStacks.of(state.optimizer))

    def stack(self, state: State) -> State:
        if self.state_stacks:
            return State(self.stacks.stack(state.params), self.state_stacks.stack(state.optimizer))
        return self.stacks.stack(state)

    def unstack(self, state: State) -> State:
        if own := self.state_stacks:
            return State(self.stacks.unstack(state.params), own.unstack(state.optimizer))
        return self.stacks.unstack(state)

    def update(self, rates: Any, gradients: Params, state: State) -> State:
        """Of trainable parameters alone. A method's optimiser sees each under its own name."""
        if self.state_stacks:
            gradients, state = self.stacks.unstack(gradients), self.unstack(state)
        updates, moments = self.optimizer(rates).update(gradients, state.optimizer, state.params)
        updated = State(optax.apply_updates(state.params, updates), moments)
        return self.stack(updated) if self.state_stacks else updated

    def hyperparameters(self) -> dict[str, float]:
        """The numbers to pass to the step as arguments, so that a new value compiles nothing.

        A method gets plain numbers instead, on which its Python code can branch.
        """
        names = () if self.recipe.parts else _HYPERPARAMETERS
        return {name: getattr(self.config.train, name) for name in names}

    def as_compiled(self) -> "TrainFns":
        """Without what the built-in step ignores or takes as an argument, so that runs share it."""
        if self.recipe.parts:
            return self
        train = TrainSettings(**{name: getattr(self.config.train, name) for name in _IN_THE_STEP})
        return replace(self, config=Settings(train=train))

    def with_hyperparameters(self, values: dict[str, Any]) -> "TrainFns":
        train = replace(self.config.train, **values)
        return replace(self, config=replace(self.config, train=train))


Losses = dict[str, Float[Array, ""]]
"""Each term's mean over the update, without its weight."""
ERRORS = "errors of sequences"
"""Beside the terms, if they are asked for: by shard, row and place in the row."""


class Constants(NamedTuple):
    """What every step of a run is given alike. As arguments, new values compile nothing."""

    seed: np.uint32
    learning_rates: Float[np.ndarray, " counts"]
    hyperparameters: dict[str, float]
    vocabulary: Vocabulary
    steps: int = 1


class StepInputs(NamedTuple):
    step: int | Array
    counts: dict[str, Any] | None
    """Each term's count over the whole update. The host knows those of the built-in loss."""
    constants: Constants


def train_step(
    fns: TrainFns, axis: str | None, state: State, microbatches: Batch, inputs: StepInputs
) -> tuple[State, Losses]:
    """`microbatches` is this device's shard, with a first axis over which gradients accumulate."""
    seed, learning_rates, hyperparameters, vocabulary, steps = inputs.constants
    fns = fns.with_hyperparameters(hyperparameters)
    trainable = fns.trainable(state.params)
    key = jax.random.fold_in(jax.random.key(seed), inputs.step)
    if axis is not None:
        key = jax.random.fold_in(key, jax.lax.axis_index(axis))

    def terms(trainable: Params, index: Array | int) -> tuple[dict[str, Term], Losses]:
        batch = jax.tree.map(lambda array: array[index], microbatches)
        if fns.recipe.parts:
            batch = batch._replace(row_progress=jnp.full(len(batch.ids), (inputs.step - 1) / steps))
        params = fns.stacks.unstack(state.params | trainable)
        forward = fns.forward(params, vocabulary, axis)
        found, output = fns.loss(forward, params, batch, jax.random.fold_in(key, index))
        if not fns.finds_errors:
            return found, {}
        return found, {ERRORS: in_own_shard(sequence_errors(output, batch, fns.config), index)}

    def in_own_shard(array: Array, index: Array | int) -> Array:
        """With zeros for all other microbatches, so that their sum has every one's."""
        each = len(microbatches.ids)
        device, devices = (jax.lax.axis_index(axis), jax.lax.axis_size(axis)) if axis else (0, 1)
        return jax.nn.one_hot(device * each + index, devices * each)[:, None, None] * array[None]

    def over_update(of_microbatch: Callable[[Array | int], Any]) -> Any:
        total = _accumulate(of_microbatch, len(microbatches.ids))
        return total if axis is None else jax.lax.psum(total, axis)

    # Only the counts are used here, so XLA drops the forward pass unless they depend on it.
    counts = inputs.counts or over_update(
        lambda index: {name: jnp.float32(t.count) for name, t in terms(trainable, index)[0].items()}
    )

    def objective(trainable: Params, index: Array | int) -> tuple[Array, Losses]:
        """This microbatch's part of the update's loss, so that the parts need only be added."""
        found, errors = terms(trainable, index)
        losses = {
            name: jnp.asarray(term.total) / jnp.where(counts[name] > 0, counts[name], 1)
            for name, term in found.items()
        }
        total = sum(losses[name] * found[name].weight for name in found)
        return jnp.asarray(total), losses | errors

    gradients, losses = over_update(lambda i: jax.grad(objective, has_aux=True)(trainable, i))
    if clip_norm := fns.config.train.clip_norm:
        gradients, _ = optax.clip_by_global_norm(clip_norm).update(gradients, optax.EmptyState())
    updated = fns.update(learning_rates, gradients, State(trainable, state.optimizer))
    params = state.params | updated.params
    if fns.replaces("update_state"):
        params |= fns.next_state(fns.stacks.unstack(params), inputs.step)
    return State(params, updated.optimizer), losses


def train_steps(
    fns: TrainFns,
    axis: str | None,
    state: State,
    batches: Batch,
    inputs: StepInputs,
    count: Int[Array, ""],
) -> tuple[State, dict[str, Float[Array, " steps"]]]:
    """`count` steps in one call, from `inputs.step` on. The batches and counts have a first axis.

    The loop always runs its whole length, since a GPU's host would wait after every turn to learn
    whether another follows. Turns past `count` leave the state as it is.
    """

    def advance(state: State, turn: tuple[Any, ...]) -> tuple[State, Losses]:
        index, microbatches, counts = turn
        own = inputs._replace(step=inputs.step + index, counts=counts)
        return train_step(fns, axis, state, microbatches, own)

    def advance_if_counted(state: State, turn: tuple[Any, ...]) -> tuple[State, Losses]:
        updated, losses = advance(state, turn)
        return jax.tree.map(partial(jnp.where, turn[0] < count), updated, state), losses

    turns = (np.arange(len(batches.ids), dtype=np.int32), batches, inputs.counts)
    if len(batches.ids) > 1:
        return jax.lax.scan(advance_if_counted, state, turns)
    state, losses = advance(state, jax.tree.map(lambda array: array[0], turns))
    return state, jax.tree.map(lambda array: array[None], losses)


def _accumulate(of_microbatch: Callable[[Array | int], Any], count: int) -> Any:
    if count == 1:
        return of_microbatch(0)
    traced_once = jax.jit(of_microbatch)
    zeros = optax.tree.zeros_like(jax.eval_shape(traced_once, jnp.int32(0)))
    return jax.lax.scan(
        lambda total, index: (optax.tree.add(total, traced_once(index)), None),
        zeros,
        jnp.arange(count),
    )[0]
