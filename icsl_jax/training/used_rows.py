"""Training only the word embeddings that the data uses.

A row that no batch holds has no gradient, yet AdamW would read and write it on every step, and
most of a vocabulary is such rows. They keep their pretrained values, without weight decay.
"""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.data.examples import Examples
from icsl_jax.model.joint import Params

TABLE = "encoder.words.embedding"


@dataclass(frozen=True)
class UsedRows:
    ids: Int[np.ndarray, " used"]
    pretrained: Float[np.ndarray, "vocabulary hidden"]

    @classmethod
    def of(cls, examples: Examples, params: Params) -> "UsedRows":
        return cls(np.flatnonzero(np.bincount(examples.ids)), params[TABLE])

    def renumber(self, examples: Examples) -> Examples:
        rows = np.zeros(len(self.pretrained), np.int32)
        rows[self.ids] = np.arange(len(self.ids))
        return replace(examples, ids=rows[examples.ids])

    def shrink(self, params: Params) -> Params:
        return params | {TABLE: params[TABLE][self.ids]}

    def expand(self, params: Params) -> Params:
        table = self.pretrained.copy()
        table[self.ids] = params[TABLE]
        return params | {TABLE: table}
