"""The model, loss, schedule and optimiser of a run: each the method file's, or the built-in one."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
import optax

from icsl_jax.config.method_file import MethodFile
from icsl_jax.config.settings import DataSettings, DistilSettings, Settings, TrainSettings
from icsl_jax.data.batch import Batch
from icsl_jax.model.joint import JointModel
from icsl_jax.model.spec import TRANSITIONS, Params
from icsl_jax.training.loss import Forward, Term, default_loss
from icsl_jax.training.optimizer import default_optimizer
from icsl_jax.training.schedule import default_schedule, from_table
from icsl_jax.training.stacks import Stacks

_HYPERPARAMETERS = ("head_rate_factor", "slot_loss_weight", "weight_decay", "adam_epsilon")
_OUTSIDE_THE_STEP = (
    *("epochs", "max_steps", "learning_rate", "warmup_ratio", "schedule", "swapped_copies"),
    *("patience", "keep", "checkpoint_every", "profile", "tensorboard", "score_test"),
    "intent_names",
)


@dataclass(frozen=True)
class Recipe:
    model: JointModel
    config: Settings
    method: MethodFile | None = None
    stacks: Stacks = field(default_factory=Stacks)

    def replaces(self, hook: str) -> bool:
        return self.method is not None and hook in self.method.hooks

    def _hook(self, name: str, default: Callable[..., Any]) -> Callable[..., Any]:
        return self.method.hooks.get(name, default) if self.method else default

    def loss(
        self, forward: Forward, params: Params, batch: Batch, key: jax.Array
    ) -> dict[str, Term]:
        return self._hook("loss", default_loss)(forward, params, batch, key, self.config)

    def schedule(self, steps: int) -> optax.Schedule:
        return self._hook("make_schedule", default_schedule)(self.config, steps)

    def optimizer(self, rates: Any) -> optax.GradientTransformation:
        make = self._hook("make_optimizer", default_optimizer)
        return make(from_table(rates), self.model.spec, self.config)

    def trainable(self, params: Params) -> Params:
        """All but the frozen parameters, which get no gradient and no optimiser state."""
        frozen: tuple[str, ...] = ()
        if self.model.spec.system == "frozen_blstm":
            frozen = ("encoder.",)
        elif count := self.config.train.frozen_layers:
            below = (name for name in params if re.match(r"encoder\.(?!layer_)", name))
            frozen = (*below, *(f"encoder.layer_{i}." for i in range(count)))
        frozen += (TRANSITIONS,) * (self.model.spec.slot_head == "bigram")
        return {name: array for name, array in params.items() if not name.startswith(frozen)}

    def initial_optimizer_state(self, params: Params, rates: np.ndarray) -> optax.OptState:
        init, params = self.optimizer(rates).init, self.trainable(params)
        if self.replaces("make_optimizer"):
            return jax.tree.map(np.array, jax.jit(init)(params))
        # Ours starts at zero, so it can lie in host memory that is not touched until it is used.
        shapes = jax.eval_shape(init, params)
        return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)

    def hyperparameters(self) -> dict[str, float]:
        """The numbers to pass to the step as arguments, so that a new value compiles nothing.

        A method gets plain numbers instead, on which its Python code can branch.
        """
        names = () if self.method else _HYPERPARAMETERS
        return {name: getattr(self.config.train, name) for name in names}

    def as_compiled(self) -> "Recipe":
        """Without what the built-in step ignores or takes as an argument, so that runs share it."""
        if self.method:
            return self
        names = (*_HYPERPARAMETERS, *_OUTSIDE_THE_STEP)
        blank = self.with_hyperparameters({name: getattr(TrainSettings, name) for name in names})
        config = replace(blank.config, seed=0, data=DataSettings(), distil=DistilSettings())
        return replace(self, config=config)

    def with_hyperparameters(self, values: dict[str, Any]) -> "Recipe":
        train = replace(self.config.train, **values)
        return replace(self, config=replace(self.config, train=train))
