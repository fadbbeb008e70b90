"""The `forward` that a loss is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from icsl_jax.data.batch import Batch
from icsl_jax.model.joint import JointModel, Output, apply, encode_texts
from icsl_jax.model.spec import WORD_EMBEDDINGS, NetworkSpec, Params
from icsl_jax.training.param_layout import Vocabulary


@dataclass(eq=False)
class Forward:
    model: JointModel
    vocabulary: Vocabulary
    trained: Params
    """As the step holds them, with only the word embeddings that the data uses."""
    effective: Callable[[Params], Params]
    axis: str | None = None
    """That of the devices."""
    accumulates: bool = False
    tables: list[tuple[Array, Array]] = field(default_factory=list)
    """Each table of word embeddings that a loss was given, with its trained rows."""

    @property
    def spec(self) -> NetworkSpec:
        return self.model.spec

    def params_from(self, changed: Params) -> Params:
        """The model's parameters as they would be if some of those that are trained were these."""
        params = self.trained | changed
        rows = params[WORD_EMBEDDINGS]
        table = rows if self.vocabulary.pretrained is None else self.vocabulary.whole(rows)
        self.tables.append((table, rows))
        params[WORD_EMBEDDINGS] = table
        return params | self.effective(params)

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
            for table, rows in self.tables:
                if params[WORD_EMBEDDINGS] is table:
                    return self.vocabulary.embed(rows, ids)
            return jnp.take(params[WORD_EMBEDDINGS], ids, axis=0)

        words = embed(batch.ids) if perturbation is None else embed(batch.ids) + perturbation
        texts = encode_texts(self.model, params, key, embed)
        return apply(self.model, params, batch, key, words, texts)

    def gather(self, arrays: Any) -> Any:
        """Every device's arrays, joined along their first axis. Gradients flow back to each."""
        if self.accumulates:
            raise ValueError(
                "forward.gather needs the whole update at once, and train.accumulation runs it a "
                "part at a time. Set that to 1. train.remat=true or more devices save memory too."
            )
        return arrays if self.axis is None else jax.lax.all_gather(arrays, self.axis, tiled=True)
