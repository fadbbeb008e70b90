"""Scoring dev during training, from weights that stay on the devices."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from icsl_jax.inference.batching import Chunk, chunks
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.evaluation import score_results
from icsl_jax.metrics.scores import Scores, compute_scores
from icsl_jax.model.spec import WORD_EMBEDDINGS, Params
from icsl_jax.training.experiment import Experiment


class DevScorer:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._chunks: list[Chunk] = []
        self._table: Float[Array, "vocabulary hidden"] | None = None

    def warm_up(self, params: Params) -> None:
        """Tokenize, compile and import what the first epoch's end would otherwise wait for."""
        runner = self._runner(params)
        batches = (batch for chunk in self._chunks for batch in chunk.packed.batches())
        list(runner({batch.ids.shape: batch for batch in batches}.values()))
        compute_scores(self._experiment.splits.dev[:1], self._experiment.splits.dev[:1])

    def run_network(self, params: Params) -> Callable[[], Scores]:
        """The forward pass. It gives the rest of the work, which needs no device."""
        experiment, runner = self._experiment, self._runner(params)
        outputs = [list(runner(chunk.packed.batches())) for chunk in self._chunks]

        def the_rest() -> Scores:
            predictor = Predictor(experiment.spec, runner)
            pairs = zip(self._chunks, outputs, strict=True)
            read = (each for chunk, own in pairs for each in chunk.results(own, predictor.viterbi))
            return score_results(predictor, read)[0]

        return the_rest

    def _runner(self, params: Params) -> JaxRunner:
        experiment, trained = self._experiment, params[WORD_EMBEDDINGS]
        rows, pretrained = experiment.vocabulary
        table = self._table
        if table is None:
            # A copy, since a CPU device may share the array's memory, and the table is donated.
            table = jax.device_put(np.array(pretrained), trained.sharding)
        table = _with_rows(table, np.flatnonzero(rows >= 0), trained)
        self._table = table if experiment.overlaps else None
        runner = JaxRunner(experiment.model, params | {WORD_EMBEDDINGS: table})
        self._chunks = self._chunks or list(chunks(experiment.splits.dev, experiment.spec, runner))
        return runner


@partial(jax.jit, donate_argnums=0)
def _with_rows(
    table: Float[Array, "vocabulary hidden"],
    ids: Int[np.ndarray, " used"],
    rows: Float[Array, "used hidden"],
) -> Float[Array, "vocabulary hidden"]:
    return table.at[ids].set(rows, indices_are_sorted=True, unique_indices=True)
