"""What `train.prepare` makes of a config."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from icsl_jax.config.settings import Settings
from icsl_jax.data.examples import Examples
from icsl_jax.data.plan import Plan
from icsl_jax.data.splits import Splits
from icsl_jax.model.joint import JointModel
from icsl_jax.model.spec import ModelSpec
from icsl_jax.report.progress import Timeline
from icsl_jax.training import parallel
from icsl_jax.training.param_layout import Vocabulary
from icsl_jax.training.preview import Preview
from icsl_jax.training.step import Recipe


@dataclass(frozen=True)
class Experiment:
    recipe: Recipe
    spec: ModelSpec
    model: JointModel
    """As it predicts: in float32, whatever the recipe's model trains in."""
    splits: Splits
    examples: Examples
    plan: Plan
    timeline: Timeline
    vocabulary: Vocabulary
    learning_rates: Float[np.ndarray, " counts"]
    steps_per_call: int
    preview: Preview
    as_first_release: bool

    @property
    def settings(self) -> Settings:
        return self.recipe.config

    @property
    def overlaps(self) -> bool:
        """Whether steps go on while the host scores and saves, which takes a copy of the state.

        A CPU with long steps would gain nothing for that memory.
        """
        return parallel.on_accelerator() or self.steps_per_call > 1
