"""The `forward` that a loss is given."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from icsl_jax.data.batch import Batch
from icsl_jax.model.joint import JointModel, Output, apply, encode_texts
from icsl_jax.model.spec import WORD_EMBEDDINGS, NetworkSpec, Params
from icsl_jax.training.param_layout import Vocabulary


class SplitUpdateError(Exception):
    """A loss has asked for the whole update, whose microbatches run one after another."""


@dataclass(eq=False)
class Forward:
    model: JointModel
    vocabulary: Vocabulary
    trained_rows: Float[Array, "used hidden"]
    table: Float[Array, "vocabulary hidden"]
    """What the loss is given as the word embeddings."""
    axis: str | None = None
    """That of the devices."""
    accumulates: bool = False

    @property
    def spec(self) -> NetworkSpec:
        return self.model.spec

    def __call__(
        self,
        params: Params,
        batch: Batch,
        key: Array | None = None,
        perturbation: Float[Array, "rows width hidden"] | None = None,
    ) -> Output:
        """The model: with dropout if there is a key, and `perturbation` on the word embeddings."""

        def embed(ids: Any) -> Array:
            # Unless a method has changed the table, XLA need never put it together.
            if params[WORD_EMBEDDINGS] is self.table:
                return self.vocabulary.embed(self.trained_rows, ids)
            return jnp.take(params[WORD_EMBEDDINGS], ids, axis=0)

        words = embed(batch.ids) if perturbation is None else embed(batch.ids) + perturbation
        texts = encode_texts(self.model, params, key, embed)
        return apply(self.model, params, batch, key, words, texts)

    def gather(self, arrays: Any) -> Any:
        """Every device's arrays, joined along their first axis. Gradients flow back to each."""
        if self.accumulates:
            raise SplitUpdateError
        return arrays if self.axis is None else jax.lax.all_gather(arrays, self.axis, tiled=True)
