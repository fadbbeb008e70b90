"""What `train.prepare` makes of a config, and the batches that come from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Float

from icsl_jax.config.settings import Settings
from icsl_jax.data.batch import Batch, Layout, assemble
from icsl_jax.data.examples import Examples
from icsl_jax.data.labels import NO_LABEL
from icsl_jax.data.plan import Indices, Plan
from icsl_jax.data.splits import Splits
from icsl_jax.inference.evaluation import evaluate
from icsl_jax.inference.predictor import Predictor
from icsl_jax.inference.runner import JaxRunner
from icsl_jax.metrics.scores import Scores
from icsl_jax.model.joint import JointModel
from icsl_jax.model.spec import ModelSpec, Params
from icsl_jax.training.progress import Timeline
from icsl_jax.training.recipe import Recipe
from icsl_jax.training.vocabulary import Vocabulary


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

    @property
    def settings(self) -> Settings:
        return self.recipe.config

    def batches(self, after: int) -> Iterator[tuple[int, Indices]]:
        """Each later step, with its sequences. They follow from the seed and the step alone."""
        length, steps = len(self.plan.dealt), self.timeline.steps
        for before in range(after // length * length, steps, length):
            batches = self.plan.epoch(self.settings.seed, before // length + 1)
            for step, chosen in enumerate(batches, before + 1):
                if after < step <= steps:
                    yield step, chosen

    def batch(self, chosen: Indices) -> Batch:
        """Only this host's rows are built."""
        layout, hosts = self.plan.layout(chosen), jax.process_count()
        own = Layout(layout.rows[jax.process_index() :: hosts], layout.width)
        rows = self.plan.rows // hosts
        return assemble(self.examples, chosen.tolist(), own, rows, self.plan.per_row)

    def counts(self, chosen: Indices) -> dict[str, int] | None:
        """Of the built-in terms, on all hosts. That spares the step an exchange between devices."""
        if self.recipe.replaces("loss"):
            return None
        return {
            "intent": int((self.examples.intents[chosen] != NO_LABEL).sum()),
            "slot": int(self.examples.tag_counts[chosen].sum()),
        }

    def predictor(self, params: Params) -> Predictor:
        """From parameters with the whole vocabulary. Its confidences are not yet calibrated."""
        return Predictor(self.spec, JaxRunner(self.model, params))

    def score_dev(self, params: Params) -> Scores:
        return evaluate(self.predictor(self.vocabulary.expand(params)), self.splits.dev)[0]
