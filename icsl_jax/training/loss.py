"""The joint loss, as named terms, and how the losses of several parts make one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from icsl_jax.config.keys import Settings
from icsl_jax.data.batch import Batch
from icsl_jax.data.labels import NO_LABEL
from icsl_jax.model import crf
from icsl_jax.model.joint import Output
from icsl_jax.model.pooling import members, to_pieces
from icsl_jax.model.spec import Params
from icsl_jax.recipe import Hook, merged
from icsl_jax.training.forward import Forward


class Term(NamedTuple):
    """A part of the loss: `weight * total / count`, with both added up over the whole update.

    Sums add up across devices and microbatches, however unevenly filled. Means would not.
    """

    total: ArrayLike
    count: ArrayLike  # type: ignore[assignment]
    weight: ArrayLike = 1.0


class _JointTerm(Term):
    """It knows what `joint_loss` made it from, which tells the usual term from a part's own."""

    source: object = None


def joint_loss(output: Output, batch: Batch, config: Settings) -> dict[str, Term]:
    """The terms `intent`, over labelled utterances, and `slot`, over labelled words."""
    has_intent, has_tag = batch.intents != NO_LABEL, batch.tags != NO_LABEL
    of_intents: Any = 1.0
    of_tags: Any = 1.0
    if batch.weights is not None:
        of_intents = batch.weights[..., None]
        of_tags = to_pieces(jnp.asarray(of_intents), batch)
    if output.multi_intent:
        targets = jnp.asarray(batch.soft_intents, jnp.float32)
        each = optax.sigmoid_binary_cross_entropy(output.intents, targets)
        intent = jnp.where(has_intent[..., None], of_intents * each, 0).sum()
    else:
        intent = _cross_entropy(of_intents * output.intents, batch.intents, batch.soft_intents)
    if output.transitions is None:
        slot = _cross_entropy(of_tags * output.tags, batch.tags, batch.soft_tags)
    else:
        slot = crf.negative_log_likelihood(
            output.tags, output.transitions, batch.tags, batch.segments, of_tags
        )
    terms = {
        "intent": _JointTerm(intent, has_intent.sum()),
        "slot": _JointTerm(slot, has_tag.sum(), config.train.slot_loss_weight),
    }
    for name, term in terms.items():
        term.source = name, id(output), id(batch), config.train
    return dict(terms)


def sequence_errors(output: Output, batch: Batch, config: Settings) -> Float[Array, "rows per_row"]:
    """The length of the joint loss's gradient at each sequence's logits, whatever its heads."""

    def total(intents: Array, tags: Array) -> ArrayLike:
        intents = intents if output.multi_intent else jax.nn.log_softmax(intents)
        again = output.replace(intents=intents, tags=jax.nn.log_softmax(tags))
        return sum(jnp.asarray(term.total) for term in joint_loss(again, batch, config).values())

    output = jax.lax.stop_gradient(output)
    intents, tags = (
        jnp.square(g).sum(-1) for g in jax.grad(total, (0, 1))(output.intents, output.tags)
    )
    return jnp.sqrt(intents + jnp.where(members(batch), tags[:, None], 0).sum(-1))


def _cross_entropy(
    log_probabilities: Float[Array, "rows n classes"],
    targets: Int[np.ndarray, "rows n"],
    soft_targets: Float[np.ndarray, "rows n classes"] | None,
) -> Float[Array, ""]:
    if soft_targets is not None:
        return -(soft_targets * log_probabilities).sum()
    # NO_LABEL equals no class, which masks it.
    is_target = targets[..., None] == jnp.arange(log_probabilities.shape[-1])[None, None]
    return -jnp.where(is_target, log_probabilities, 0).sum()


def merged_loss(
    hooks: Mapping[Hook, Params | None],
    forward: Forward,
    inputs: tuple[Params, Batch, Array],
    config: Settings,
) -> tuple[dict[str, Term], Output]:
    """Every part's terms, and the output that the usual two come from.

    One part may change or leave out each of those. Each hook comes with its part's state. Those
    that run the model alike share one pass.
    """
    params, batch, key = inputs
    output = forward(*inputs)
    usual, shared = joint_loss(output, batch, config), _Shared(forward, inputs, output)
    changes: dict[Hook, dict[str, Term | None]] = {}
    for hook, state in hooks.items():
        terms = _checked(hook, hook(shared, dict(params), batch, key, state=state))
        changes[hook] = {
            name: term
            for name, term in (dict.fromkeys(usual) | terms).items()
            if getattr(term, "source", None) != (name, id(output), id(batch), config.train)
        }
    # Parts that only leave a term out agree with each other.
    for hook, other in combinations(changes, 2):
        for name in usual.keys() & changes[hook].keys() & changes[other].keys():
            if not changes[hook][name] and not changes[other][name]:
                del changes[other][name]
    together = {**usual, **merged(changes.items(), "terms")}
    return {name: Term(*term) for name, term in together.items() if term}, output


@dataclass(eq=False)  # JAX hashes a function that it transforms.
class _Shared:
    """A `Forward` that gives the output which it has, when it is asked for just that."""

    forward: Forward
    inputs: tuple[Params, Batch, Array]
    output: Output

    def __getattr__(self, name: str) -> Any:
        return getattr(self.forward, name)

    def __call__(
        self, params: Params, batch: Batch, key: Array | None = None, perturbation: Any = None
    ) -> Output:
        usual, usual_batch, usual_key = self.inputs
        is_same = batch is usual_batch and key is usual_key and perturbation is None
        if is_same and all(params.get(name) is array for name, array in usual.items()):
            return self.output
        return self.forward(params, batch, key, perturbation)


def _checked(hook: Hook, terms: Any) -> dict[str, Term]:
    expected = 'loss must return a dict of terms, such as {"mine": Term(total, count)}'
    if not isinstance(terms, dict) or not terms:
        raise hook.mistake(f"{expected}, not {describe(terms)}.")
    for name, term in terms.items():
        if not (isinstance(name, str) and re.fullmatch(r"\w+", name)):
            raise hook.mistake(f"{expected}, named in letters, digits and _, not {name!r}.")
        if not isinstance(term, Term):
            raise hook.mistake(f"{expected}, but {name} is {describe(term)}.")
        for part, value in term._asdict().items():
            if jnp.ndim(value):
                raise hook.mistake(
                    f"the {part} of the term {name} must be one number, but has shape "
                    f"{jnp.shape(value)}. Sum it."
                )
    return terms


def describe(value: object) -> str:
    return "an array" if isinstance(value, jax.Array | np.ndarray) else f"{value!r:.60}"
