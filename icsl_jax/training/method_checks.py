"""Trying a method's hooks on three utterances, so that a mistake shows before training does."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict

from icsl_jax.config.method_file import MethodFile
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.batch import Batch, Layout, assemble
from icsl_jax.data.examples import Examples, unlabelled_examples
from icsl_jax.data.record import Utterance
from icsl_jax.model.heads import Encoded
from icsl_jax.model.joint import apply_heads, blank_encoded, init_heads, make_model
from icsl_jax.model.spec import BACKBONE_MODULES, TRANSITIONS, Params
from icsl_jax.training.loss import Term
from icsl_jax.training.optimizer import SLOT_HEAD, tabulate
from icsl_jax.training.param_layout import Vocabulary
from icsl_jax.training.step import TrainFns, make_forward

logger = logging.getLogger(__name__)
_PACKED, _APART = [[0, 1, 2]], [[0], [1], [2]]
_is_close = partial(np.allclose, rtol=1e-3, atol=1e-3, equal_nan=True)


def check_heads(fns: TrainFns, train: Sequence[Utterance], aligner: Aligner) -> None:
    if fns.method and fns.replaces("make_heads"):
        some = train[:: 1 + len(train) // 100]
        examples = unlabelled_examples([each for u in some for each in aligner.align(u).windows])
        with fns.method.running("make_heads"):
            params = _head_params(fns, fns.method)
            _check_outputs(fns, fns.method, params, examples)


def check_training(
    fns: TrainFns,
    params: Params,
    vocabulary: Vocabulary,
    examples: Examples,
    steps: int,
    shards: int,
) -> None:
    if not (method := fns.method):
        return
    hooks = ", ".join(name for name in method.hooks if name != "get_config") or "nothing"
    logger.info("%s replaces: %s. Checking it before training.", method.path, hooks)
    with method.running("make_schedule"):
        rates = _checked_rates(fns, method, steps)
    with method.running("make_optimizer"):
        _check_optimizer(fns, method, fns.trainable(params), rates)
    if fns.replaces("loss") or fns.replaces("make_heads"):
        with method.running("loss"):
            _check_loss(fns, method, params, vocabulary, examples, shards)


def _three(examples: Examples) -> list[int]:
    """Short sequences, and if possible of different lengths."""
    by_length = np.argsort(examples.lengths, kind="stable")
    return [int(by_length[len(by_length) * tenths // 10]) for tenths in (3, 1, 6)]


def _head_params(fns: TrainFns, method: MethodFile) -> Params:
    if not isinstance(heads := fns.model.heads, nn.Module):
        raise method.mistake(f"make_heads must return a Flax Linen module, not {_name(heads)}.")
    variables = init_heads(fns.model, jax.random.key(0))
    if others := sorted(variables.keys() - {"params"}):
        raise method.mistake(f"the heads may hold only parameters, but also hold {others[0]}.")
    tree = variables.get("params", {})
    if taken := sorted(tree.keys() & {*BACKBONE_MODULES, TRANSITIONS}):
        raise method.mistake(f"the heads use the name {taken[0]}, which is taken. Choose another.")
    for path, array in flatten_dict(tree).items():
        if "." in "".join(path) or getattr(array, "dtype", None) != np.float32:
            raise method.mistake(
                f"the heads' parameter {'/'.join(path)} must be a float32 array with no dot in "
                "its name."
            )
    params: Params = flatten_dict(tree, sep=".")
    kernel, tags = params.get(SLOT_HEAD[0]), fns.model.spec.num_tags
    if fns.config.train.share_tag_parts and (kernel is None or kernel.shape[-1] != tags):
        raise method.mistake(
            "train.share_tag_parts needs the dense layer that scores the tags to be named "
            '"slot_head". Name it so, or turn that key off.'
        )
    return params


def _check_outputs(fns: TrainFns, method: MethodFile, params: Params, examples: Examples) -> None:
    """An utterance must get the same logits beside two others as in a row of its own."""
    model, chosen, random = fns.model, _three(examples), np.random.default_rng(0)
    lengths = examples.lengths[chosen].tolist()
    # Noise, since a weight that starts at zero would hide a leak until training moved it.
    params = {
        name: array + random.normal(0, 0.05, array.shape).astype(np.float32)
        for name, array in jax.device_get(params).items()
    }
    found = []
    for rows, width, per_row in ((_PACKED, sum(lengths) + 2, 5), (_APART, max(lengths), 1)):
        batch = assemble(examples, chosen, Layout(rows, width), len(rows) + 1, per_row)
        places = [(row, k) for row, members in enumerate(rows) for k in range(len(members))]
        by_utterance = tuple(np.transpose(places))
        encoded = _random_states(blank_encoded(model.spec, batch), batch, by_utterance, random)
        # Once with a key, for the code that runs only in training.
        jax.eval_shape(partial(apply_heads, model), params, encoded, batch, jax.random.key(0))
        logits = jax.device_get(jax.jit(partial(apply_heads, model))(params, encoded, batch))
        expected = [
            (*batch.starts.shape, model.spec.num_intents),
            (*batch.ids.shape, model.spec.num_tags),
        ]
        is_pair = isinstance(logits, tuple | list)
        given = [np.shape(each) for each in logits] if is_pair else _name(logits)
        if given != expected:
            raise method.mistake(
                "the heads must return intent logits of shape (rows, per_row, spec.num_intents) "
                f"and tag logits of shape (rows, width, spec.num_tags). That is {expected} here, "
                f"but they returned {given}."
            )
        found.append((logits[0][by_utterance], logits[1][batch.segments > 0]))
    for name, packed, apart in zip(("intent", "tag"), *found, strict=True):
        if not _is_close(packed, apart):
            raise method.mistake(
                f"the heads give an utterance other {name} logits in a packed row than in a row "
                "of its own, so they read its neighbours or the padding. A row holds several "
                "utterances: use mean_by_utterance, to_pieces or attention_mask from "
                "icsl_jax.method."
            )


def _random_states(
    blank: Encoded, batch: Batch, by_utterance: Any, filler: np.random.Generator
) -> Encoded:
    """The same for the utterances in any layout, and different where there is padding."""
    own = np.random.default_rng(1)

    def filled(like: jax.Array, places: Any) -> Any:
        array = filler.standard_normal(like.shape, np.float32)
        array[places] = own.standard_normal(array[places].shape, np.float32)
        return array

    by_token = jax.tree.map(lambda like: filled(like, batch.segments > 0), blank[1:])
    return Encoded(filled(blank.pooled, by_utterance), *by_token)


def _checked_rates(fns: TrainFns, method: MethodFile, steps: int) -> np.ndarray:
    expected = "make_schedule must return an optax schedule: a function from a count to a rate"
    if not callable(schedule := fns.schedule(steps)):
        raise method.mistake(f"{expected}, not {_name(schedule)}.")
    try:
        rates = tabulate(schedule, steps)
    except jax.errors.ConcretizationTypeError:
        raise method.mistake(
            f"{expected}. The count is a JAX array, so use jnp.where and jnp's functions in place "
            "of `if`, `min` and `math`."
        ) from None
    if rates.ndim != 1 or not (np.isfinite(rates[:steps]) & (rates[:steps] >= 0)).all():
        raise method.mistake(f"{expected}, which is one finite number of at least 0.")
    return rates.astype(np.float32)


def _check_optimizer(fns: TrainFns, method: MethodFile, params: Params, rates: np.ndarray) -> None:
    if not isinstance(optimizer := fns.optimizer(rates), optax.GradientTransformation):
        raise method.mistake(
            f"make_optimizer must return an optax.GradientTransformation, not {_name(optimizer)}."
        )
    state = jax.eval_shape(optimizer.init, params)
    after = jax.eval_shape(optimizer.update, params, state, params)
    layout = partial(jax.tree.map, lambda leaf: f"{leaf.dtype}{leaf.shape}")
    if layout(after) != layout((params, state)):
        raise method.mistake(
            "the optimiser's update must give an update shaped like each parameter, and a state "
            "with the shapes and types that its init gives."
        )
    for leaf in jax.tree.leaves(state):
        if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) or not leaf.size:
            raise method.mistake(
                "a checkpoint cannot hold the optimiser's state, which has a random key or an "
                "empty array in it. Keep a count there, and fold that into a key."
            )


def _check_loss(
    fns: TrainFns,
    method: MethodFile,
    params: Params,
    vocabulary: Vocabulary,
    examples: Examples,
    shards: int,
) -> None:
    """Terms must not depend on how utterances are packed, nor on how they are split into shards."""
    config = replace(fns.config, model=replace(fns.config.model, dropout=0.0))
    exact = TrainFns(make_model(fns.model.spec, method, config), config, method)
    compiled, chosen = jax.jit(partial(_terms_and_health, exact, method)), _three(examples)
    width = int(examples.lengths[chosen].sum()) + 2

    def terms(rows: list[list[int]], seed: int = 0) -> dict[str, np.ndarray]:
        batch = assemble(examples, chosen, Layout(rows, width), rows=3, per_row=4)
        found, is_finite = compiled(params, vocabulary, batch, np.uint32(seed))
        if not is_finite:
            where = "with padding" if rows else "that is all padding, as one device's may be"
            raise method.mistake(
                f"the loss or its gradient is NaN or infinite on a batch {where}. Look for a "
                "division, root or logarithm of zero."
            )
        return {name: np.array([term.total, term.count]) for name, term in found.items()}

    packed, reseeded, apart = terms(_PACKED), terms(_PACKED, seed=1), terms(_APART)
    parts = [terms([[0]]), terms([[1, 2]]), terms([])]
    for name, whole in packed.items():
        # A term that draws its own noise differs with the layout, and has only its count to check.
        steady = whole == reseeded[name]
        if not _is_close(whole[steady], apart[name][steady]):
            raise method.mistake(
                f"the term {name} changes when the same utterances are packed into other rows, so "
                "it reads neighbours. Sum it with sum_by_utterance, or over labelled tokens."
            )
        if not _is_close(whole[steady], np.sum([part[name] for part in parts], 0)[steady]):
            problem = method.mistake(
                f"the term {name} does not add up over the parts of a batch, so its value would "
                "depend on the devices and on train.accumulation. Give a sum and its count, not a "
                "mean, and leave out the padding. A term that compares utterances with each other "
                "needs one device and no accumulation."
            )
            # Padding that counts is wrong on any number of devices.
            if shards > 1 or parts[-1][name].any():
                raise problem
            logger.warning("%s", problem)


def _terms_and_health(
    fns: TrainFns,
    method: MethodFile,
    params: Params,
    vocabulary: Vocabulary,
    batch: Batch,
    seed: jax.Array,
) -> tuple[dict[str, Term], jax.Array]:
    def objective(params: Params) -> tuple[jax.Array, dict[str, Term]]:
        forward = make_forward(fns.model, vocabulary)
        terms = fns.loss(forward, params, batch, jax.random.key(seed))
        _check_terms(method, terms)
        return jnp.asarray(sum(t.weight * t.total for t in terms.values()), float), terms

    gradients, terms = jax.grad(objective, has_aux=True)(params)
    leaves = jax.tree.leaves((gradients, terms))
    return terms, jnp.stack([jnp.isfinite(leaf).all() for leaf in leaves]).all()


def _check_terms(method: MethodFile, terms: Any) -> None:
    expected = 'loss must return a dict of terms, such as {"mine": Term(total, count)}'
    if not isinstance(terms, dict) or not terms:
        raise method.mistake(f"{expected}, not {_name(terms)}.")
    for name, term in terms.items():
        if not (isinstance(name, str) and re.fullmatch(r"\w+", name)):
            raise method.mistake(f"{expected}, named in letters, digits and _, not {name!r}.")
        if not isinstance(term, Term):
            raise method.mistake(f"{expected}, but {name} is {_name(term)}.")
        for part, value in term._asdict().items():
            if jnp.ndim(value):
                raise method.mistake(
                    f"the {part} of the term {name} must be one number, but has shape "
                    f"{jnp.shape(value)}. Sum it."
                )


def _name(value: object) -> str:
    return "an array" if isinstance(value, jax.Array | np.ndarray) else f"{value!r:.60}"
