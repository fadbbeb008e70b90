"""A method's heads and decoder must answer alike without the labels, and in any row."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict

from icsl_jax.data.batch import Batch, Layout, assemble
from icsl_jax.data.examples import labelled_examples
from icsl_jax.data.record import Utterance
from icsl_jax.model.heads import Encoded
from icsl_jax.model.joint import (
    JointModel,
    blank_batch,
    blank_encoded,
    call_heads,
    head_outputs,
    init_heads,
    param_shapes,
    with_new_params,
)
from icsl_jax.model.spec import (
    BACKBONE_MODULES,
    SLOT_KERNEL,
    TRANSITIONS,
    ModelSpec,
    Params,
    is_head,
)
from icsl_jax.recipe import Hook, Recipe
from icsl_jax.training.checks.trial import is_close, shaken, without_labels
from icsl_jax.training.loss import describe
from icsl_jax.training.step import TrainFns

_UTTERANCES, _PER_ROW = 16, 4
Answer = tuple[np.ndarray, np.ndarray]
"""A sequence's scores for the intents, and for its words' tags."""


def check_form(fns: TrainFns, hook: Hook) -> None:
    """Of the heads' parameters and outputs."""
    with hook.running():
        params, model = _head_params(fns, hook), fns.model
        batch = blank_batch(model, rows=2, width=11, per_row=3)
        heads = partial(call_heads, model, params, blank_encoded(model, batch), batch)
        # With a key too, for the code that runs only in training.
        for key in (None, jax.random.key(0)):
            _check_shapes(model, hook, batch, jax.eval_shape(heads, key))


def _check_shapes(model: JointModel, hook: Hook, batch: Batch, given: Any) -> None:
    expected = [
        (*batch.starts.shape, model.spec.num_intents),
        (*batch.ids.shape, model.spec.num_tags),
    ]
    is_listed = isinstance(given, tuple | list) and len(given) in (2, 3)
    shapes = [getattr(each, "shape", each) for each in given[:2]] if is_listed else describe(given)
    if shapes not in (expected, [expected[0], None]):
        raise hook.mistake(
            "the heads must return intent logits of shape (rows, per_row, spec.num_intents) "
            f"and tag logits of shape (rows, width, spec.num_tags). That is {expected} here, "
            f"but they returned {shapes}."
        )
    if given[1] is None and not hook.part.hooks.keys() >= {"loss", "decode"}:
        raise hook.mistake("heads that give no tag logits need both a loss and a decode.")
    for extra in given[2:]:
        if not (isinstance(extra, dict) and all(hasattr(a, "shape") for a in extra.values())):
            raise hook.mistake("what the heads return after the logits must be a dict of arrays.")


def _head_params(fns: TrainFns, hook: Hook) -> Params:
    if not isinstance(heads := fns.model.heads, nn.Module):
        raise hook.mistake(f"make_heads must return a Flax Linen module, not {describe(heads)}.")
    variables = init_heads(fns.model, jax.random.key(0))
    if others := sorted(variables.keys() - {"params"}):
        raise hook.mistake(f"the heads may hold only parameters, but also hold {others[0]}.")
    tree = variables.get("params", {})
    if taken := sorted(tree.keys() & {*BACKBONE_MODULES, TRANSITIONS}):
        raise hook.mistake(f"the heads use the name {taken[0]}, which is taken. Choose another.")
    for path, array in flatten_dict(tree).items():
        if "." in "".join(path) or getattr(array, "dtype", None) != np.float32:
            raise hook.mistake(
                f"the heads' parameter {'/'.join(path)} must be a float32 array with no dot in "
                "its name."
            )
    params: Params = flatten_dict(tree, sep=".")
    kernel, tags = params.get(SLOT_KERNEL), fns.model.spec.num_tags
    if fns.config.train.share_tag_parts and (kernel is None or kernel.shape[-1] != tags):
        raise hook.mistake(
            "train.share_tag_parts needs the dense layer that scores the tags to be named "
            '"slot_head". Name it so, or turn that key off.'
        )
    return params


def check_answers(
    model: JointModel, spec: ModelSpec, recipe: Recipe, train: Sequence[Utterance]
) -> None:
    """On random states, since an untrained encoder's are so alike that a leak could hide."""
    some = train[:: 1 + len(train) // _UTTERANCES]
    examples = labelled_examples(some, spec.aligner, spec.labels, warns=False)
    words = [each for u in some for each in spec.aligner.align(u).words_by_window(u.text)]
    chosen = range(min(len(words), _UTTERANCES))
    backbone = {name: None for name in param_shapes(model) if not is_head(name)}
    params = {n: a for n, a in with_new_params(model, backbone, 0).items() if is_head(n)}
    heads = jax.jit(partial(head_outputs, model, shaken(params)))

    def laid_out(per_row: int) -> Batch:
        rows = [list(chosen[first : first + per_row]) for first in chosen[::per_row]]
        width = max(examples.lengths[row].sum() for row in rows) + 1
        return assemble(examples, chosen, Layout(rows, width), len(rows) + 1, per_row + 1)

    def answers(batch: Batch) -> list[Answer]:
        places = [(row, k) for row, each in enumerate(batch.segments) for k in range(each.max())]
        encoded = _random_states(blank_encoded(model, batch), batch, tuple(np.transpose(places)))
        with recipe.running("make_heads"):
            output = jax.device_get(heads(encoded, batch))
        intents, tags, extra = output.intents, output.tags, output.extra
        found = []
        for (row, k), own_words in zip(places, words, strict=False):
            columns = np.flatnonzero((batch.segments[row] == k + 1) & batch.is_word[row]).tolist()
            if spec.decoder:
                rest = tags, params.get(TRANSITIONS), extra
                found.append(spec.decoder(intents, rest, (row, k, columns), own_words))
            else:
                found.append((intents[row, k], tags[row, columns]))
        return found

    labelled = laid_out(_PER_ROW)
    packed, apart = (
        answers(without_labels(batch)._replace(soft_intents=None))
        for batch in (labelled, laid_out(1))
    )
    if name := _difference(packed, answers(labelled)):
        raise recipe.mistake(
            "make_heads",
            f"the heads give other {name} logits with the labels than without, and prediction has "
            "no batch.tags or batch.intents. Words start at batch.is_word. For spans, return "
            "their scores as a third output, and define decode. To use the labels in training "
            'alone, ask self.has_rng("dropout").',
        )
    if name := _difference(packed, apart):
        raise recipe.mistake(
            "make_heads",
            f"the heads give an utterance other {name} logits in a packed row than in a row "
            "of its own, so they read its neighbours or the padding. A row holds several "
            "utterances: use mean_by_utterance, to_pieces or attention_mask from "
            "icsl_jax.method.",
        )


def _difference(first: Sequence[Answer], second: Sequence[Answer]) -> str | None:
    for part, name in enumerate(("intent", "tag")):
        if not all(is_close(a[part], b[part]) for a, b in zip(first, second, strict=True)):
            return name
    return None


def _random_states(blank: Encoded, batch: Batch, by_utterance: Any) -> Encoded:
    """The same for the utterances in any layout, and different where there is padding."""
    own, filler = np.random.default_rng(0), np.random.default_rng(1)

    def filled(like: jax.Array, places: Any) -> Any:
        array = filler.standard_normal(like.shape, np.float32)
        array[places] = own.standard_normal(array[places].shape, np.float32)
        return array

    states, layers = jax.tree.map(lambda like: filled(like, batch.segments > 0), blank[1:3])
    texts = None if blank.texts is None else filled(blank.texts, ...)
    return Encoded(filled(blank.pooled, by_utterance), states, layers, texts)
