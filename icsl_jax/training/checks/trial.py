"""Running a method's loss on batches of the run, in float32 and without dropout."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from icsl_jax.data.batch import Batch
from icsl_jax.data.labels import NO_LABEL
from icsl_jax.model.joint import Output
from icsl_jax.model.spec import WORD_EMBEDDINGS, Params, is_head
from icsl_jax.training.forward import Forward
from icsl_jax.training.loss import Term
from icsl_jax.training.param_layout import Vocabulary
from icsl_jax.training.step import TrainFns

DRAWS = 16
"""What differs is tried with this many keys before it is blamed on more than chance."""
PERTURBATION = "perturbation"
_MOST_CALLS, _SKETCH = 256, 251
_PARTS = "parts"
Sketches = dict[str, tuple[np.ndarray, np.ndarray]]
"""By parameter: a projection of how it differs from the scored one, and their sizes' ratio."""
is_close = partial(np.allclose, rtol=1e-3, atol=1e-3, equal_nan=True)


class Outcome(NamedTuple):
    terms: dict[str, Term]
    is_finite: bool
    teaches: list[int]
    """The calls of `forward` that the gradient passes through."""
    changes: dict[int, Sketches]
    """For each call that was given other weights than the loss was."""


class Trial:
    def __init__(self, fns: TrainFns, vocabulary: Vocabulary) -> None:
        exact = replace(fns.model, dropout=0.0, bfloat16=False)
        self.fns, self.recipe = replace(fns, model=exact), fns.recipe
        self._vocabulary, self._changes = jax.device_put(vocabulary), dict[int, Sketches]()
        self.teaches_heads = False
        """Whether any batch so far has given the heads a gradient."""
        self._whole = jax.jit(self._with_gradient)
        self._split = jax.jit(jax.vmap(self._part, (None, None, 0, None), axis_name=_PARTS))

    def whole(self, params: Params, batch: Batch, seed: int = 0) -> Outcome:
        """As one device takes it."""
        self._changes.clear()
        found = self._whole(params, self._vocabulary, batch, np.uint32(seed))
        terms, is_finite, by_call, by_head = jax.device_get(found)
        self.teaches_heads |= any(by_head) or not by_head
        jax.effects_barrier()
        return Outcome(terms, is_finite, np.flatnonzero(by_call).tolist(), dict(self._changes))

    def split(self, params: Params, parts: Sequence[Batch], seed: int = 0) -> dict[str, Term]:
        """As several devices take it. The terms have a first axis for them."""
        batches = jax.tree.map(lambda *arrays: np.stack(arrays), *parts)
        return jax.device_get(self._split(params, self._vocabulary, batches, np.uint32(seed)))

    def _with_gradient(
        self, params: Params, vocabulary: Vocabulary, batch: Batch, seed: Array
    ) -> tuple[dict[str, Term], Array, Array, list[Array]]:
        def objective(trainable: Params, gates: Array) -> tuple[Array, dict[str, Term]]:
            forward = self.fns.forward(params | trainable, vocabulary)
            watched = _Watched(**vars(forward), gates=gates, changes=self._changes)
            terms, _ = self.fns.loss(watched, params, batch, jax.random.key(seed))
            return jnp.asarray(sum(t.weight * t.total for t in terms.values()), float), terms

        both = jax.grad(objective, (0, 1), has_aux=True)
        (gradients, by_call), terms = both(self.fns.trainable(params), jnp.ones(_MOST_CALLS))
        leaves = jax.tree.leaves((gradients, terms))
        is_finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in leaves]).all()
        heads = filter(is_head, gradients.keys() - self.fns.unsaved)
        return terms, is_finite, by_call, [gradients[name].any() for name in sorted(heads)]

    def _part(
        self, params: Params, vocabulary: Vocabulary, batch: Batch, seed: Array
    ) -> dict[str, Term]:
        forward = self.fns.forward(params, vocabulary, _PARTS)
        key = jax.random.fold_in(jax.random.key(seed), jax.lax.axis_index(_PARTS))
        return self.fns.loss(_WithoutDropout(**vars(forward)), params, batch, key)[0]


class _WithoutDropout(Forward):
    """Whatever the heads' own rate is. Dropout would differ with the layout."""

    def __call__(
        self, params: Params, batch: Batch, key: Array | None = None, perturbation: Any = None
    ) -> Output:
        return super().__call__(params, batch, None, perturbation)


@dataclass(eq=False, kw_only=True)
class _Watched(_WithoutDropout):
    scored: Params = field(default_factory=dict)
    """What it is first called with, which is the model as the loss is given it."""
    gates: Float[Array, " calls"]
    """Ones that scale each call's output, so that their gradient says whether it teaches."""
    changes: dict[int, Sketches]
    calls: "count[int]" = field(default_factory=count)

    def __call__(
        self, params: Params, batch: Batch, key: Array | None = None, perturbation: Any = None
    ) -> Output:
        self.scored = self.scored or params
        call, scored = next(self.calls) % _MOST_CALLS, self.scored
        changed = [name for name in scored if params.get(name, scored[name]) is not scored[name]]
        sketches = {name: _sketch(params[name] - scored[name], scored[name]) for name in changed}
        if perturbation is not None:
            sketches[PERTURBATION] = _sketch(perturbation, self.trained[WORD_EMBEDDINGS])
        if sketches:
            # No value can be returned from inside a method's own `grad` or `scan`.
            note = partial(self.changes.__setitem__, call)
            jax.debug.callback(note, jax.lax.stop_gradient(sketches))
        output = super().__call__(params, batch, key, perturbation)
        gated: Output = jax.tree.map(partial(_scaled, self.gates[call]), output)
        return gated


def _scaled(gate: Array, array: Array) -> Array:
    if not jnp.issubdtype(array.dtype, jnp.floating):
        return array
    # Nothing is multiplied by a score of minus infinity, which would make the gradient NaN.
    return array + (gate - 1).astype(array.dtype) * jnp.nan_to_num(array, posinf=0, neginf=0)


def _sketch(change: Array, beside: Array) -> tuple[Array, Array]:
    # Without random signs, noise with a small common part would add up to a steady change.
    signs = jax.random.rademacher(jax.random.key(0), (change.size,), change.dtype)
    flat = jnp.pad(signs * change.ravel(), (0, -change.size % _SKETCH))
    return flat.reshape(-1, _SKETCH).sum(0), jnp.sqrt((change**2).mean() / (beside**2).mean())


def shaken(params: Params) -> Params:
    """With noise on the new parameters, since one that starts at zero would hide a fault."""
    random = np.random.default_rng(0)
    return params | {
        name: np.asarray(array + random.choice([-0.05, 0.05], array.shape), np.float32)
        for name, array in params.items()
        if is_head(name)
    }


def without_labels(batch: Batch) -> Batch:
    """In the same shapes, so that it needs no other program."""
    tags, intents = (np.full_like(each, NO_LABEL) for each in (batch.tags, batch.intents))
    soft_tags, soft_intents = jax.tree.map(np.zeros_like, (batch.soft_tags, batch.soft_intents))
    return batch._replace(
        tags=tags, intents=intents, soft_tags=soft_tags, soft_intents=soft_intents
    )
