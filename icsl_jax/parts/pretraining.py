"""Pretraining on many label sets, whose labels are given as text, as GLiNER's are.

An update holds lines of a few sets, and those sets' labels as further utterances. Each line is
scored against the labels beside it. Only an adapter is trained, which the run keeps. The run's own
labels are read in the same way, so dev shows how well the adapter does on them.
"""

import logging
import math
from collections.abc import Sequence
from itertools import groupby
from random import Random
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from icsl_jax.method import (
    NO_LABEL,
    Batch,
    LabelSet,
    NetworkSpec,
    Params,
    PerWord,
    Settings,
    Start,
    Term,
    UserError,
    Utterance,
    adapter,
    encode,
    episodes,
    mean_by_utterance,
    spelt_out,
    tags_from_slots,
    to_pieces,
)

PART = "pretraining"
logger = logging.getLogger("icsl_jax.parts")
Kind = episodes.Kind


class Prepared(NamedTuple):
    label_sets: Sequence[LabelSet]
    spec: NetworkSpec
    own_texts: Batch
    """A row for each of the run's intents, then for its slots, and then for those slots' values."""
    has_values: Bool[np.ndarray, "slots 1"]


def prepare(start: Start, config: Settings) -> Start:
    labels = start.spec.labels
    if not start.data.label_sets:
        raise UserError("Pretraining needs data.label_sets. List the data sets there.")
    if labels.intents and start.prototypes is None:
        raise UserError("data.label_sets reads intents as vectors. Set model.intent_head=cosine.")
    own = LabelSet.of(config.data.title, start.data.train, start.data.descriptions)
    sets = [*start.data.label_sets, *([own] if own.intents or own.slots else [])]
    lines = [Utterance(line.text) for each in sets for line in each.lines]
    logger.info("Pretraining on %d label sets, which have %d lines.", len(sets), len(lines))

    intents, (names, values) = [spelt_out(n) or n for n in labels.intents], start.slot_texts()
    texts = start.batch([*intents, *names, *(each[0] if each else "-" for each in values)])
    has_values = np.array([bool(each) for each in values]).reshape(-1, 1)
    prepared = Prepared(sets, start.spec, texts, has_values)
    return start._replace(train=lines, copies=1, prepared=prepared)


def augment(
    lines: list[Utterance],
    epoch: int,
    rng: np.random.Generator,
    config: Settings,
    prepared: Prepared,
) -> list[Utterance]:
    size, random = config.train.batch_size, Random(int(rng.integers(2**32)))
    steps = min(math.ceil(len(lines) / size), config.train.max_steps or len(lines))
    drawn = episodes.draw_episodes(prepared.label_sets, steps, size, random, config.pretraining)
    return [
        Utterance(each.text, words=each.words, extra={PART: (step, each)})
        for step, episode in enumerate(drawn)
        for each in episode
    ]


def batches(
    train: list[Utterance], model: Any, epoch: int, rng: np.random.Generator, config: Settings
) -> list[list[int]]:
    by_step = groupby(range(len(train)), lambda index: train[index].extra[PART][0])
    return [list(indices) for _, indices in by_step]


def features(utterance: Utterance, spec: NetworkSpec, config: Settings) -> dict[str, Any]:
    role, tags = (0, 0, NO_LABEL), [NO_LABEL] * len(utterance.words or ())
    if isinstance(drawn := utterance.extra.get(PART), tuple):
        own: episodes.Text = drawn[1]
        if own.text != utterance.text:
            raise UserError("data.label_sets cannot follow a text that a method's augment changes")
        role = own.kind, own.label_set, own.label
        if own.slots is not None:
            names = tags_from_slots(utterance.word_spans(), own.slots)
            tags = [0 if tag == "O" else 2 * int(tag[2:]) + "OBI".index(tag[0]) for tag in names]
    return {"role": role, "episode_tags": PerWord(tags)}


def make_params(params: Params, spec: NetworkSpec, key: Array, config: Settings) -> Params:
    return adapter.new_adapter(params, config.pretraining.rank, key)


def is_frozen(name: str, config: Settings) -> bool:
    return not name.startswith(adapter.PREFIX)


def effective_params(params: Params, config: Settings, prepared: Prepared) -> Params:
    """No loss reads the run's own heads, so XLA leaves them out of the step."""
    kernels, texts = adapter.adapted_kernels(params), prepared.own_texts
    encoded, count = (
        encode(prepared.spec, params | kernels, texts),
        len(prepared.spec.labels.intents),
    )
    means = _unit(mean_by_utterance(encoded.states, texts)[:, 0])
    names, values = jnp.split(means[count:], 2)
    heads = adapter.read_slots(params, names, values * prepared.has_values)
    if count:
        vectors = encoded.pooled[:, 0] if prepared.spec.intent_head == "cosine" else means
        heads["intent_head.directions"] = vectors[:count].T
    return kernels | heads


def loss(
    forward: Any, params: Params, batch: Batch, key: Array, config: Settings
) -> dict[str, Term]:
    assert batch.extra
    keys, roles, encoded = (
        config.pretraining,
        batch.extra["role"],
        forward(params, batch, key).encoded,
    )
    kinds, own_sets, own_labels = jnp.moveaxis(roles, -1, 0)
    means, sentences = _unit(mean_by_utterance(encoded.states, batch)), _unit(encoded.pooled)

    def by_label(kind: int, arrays: Float[Array, "rows per_row n"]) -> Float[Array, "labels n"]:
        """A label may lie on another device than its lines. One that is not there gets zeros."""
        numbers = jax.nn.one_hot(
            jnp.where(kinds == kind, own_labels, -1), episodes.labels_per_episode(keys)
        )
        here = jnp.einsum("rul,run->ln", numbers, arrays, precision="highest")
        gathered: Array = forward.gather(here[None]).sum(0)
        return gathered

    intents = by_label(Kind.INTENT, sentences)
    logits = config.model.cosine_scale * jnp.matmul(sentences, intents.T, precision="highest")
    targets = jnp.where(kinds == Kind.LINE, own_labels, NO_LABEL)
    intent = _cross_entropy(logits, intents.any(1)[None, None], targets, keys.intent_weight)

    # Another set may have the same slot under another name, so a line meets only its own set's.
    names = by_label(Kind.SLOT, means)
    with jax.default_matmul_precision("highest"):
        head = adapter.read_slots(params, names, by_label(Kind.VALUES, means))
        logits = encoded.states @ head["slot_head.kernel"] + head["slot_head.bias"][None, None]
    sets_of_slots = jnp.where(names.any(1), jnp.arange(len(names)) // (keys.most_labels + 1), -1)
    is_own = to_pieces(own_sets[..., None], batch) == sets_of_slots.repeat(2)[None, None]
    is_allowed = jnp.pad(is_own, ((0, 0), (0, 0), (1, 0)), constant_values=True)
    targets = jnp.where(batch.is_word, batch.extra["episode_tags"], NO_LABEL)
    slot = _cross_entropy(logits, is_allowed, targets, config.train.slot_loss_weight)

    # Without this, sentence vectors forget what the encoder's makers taught them.
    without = {n: jnp.zeros_like(a) for n, a in params.items() if n.startswith(adapter.PREFIX)}
    before = _unit(forward(forward.params_from(without), batch).encoded.pooled)
    is_sentence = (kinds == Kind.LINE) | (kinds == Kind.INTENT)
    distances = is_sentence * (1 - (sentences * before).sum(-1))
    anchor = Term(distances.sum(), is_sentence.sum(), keys.anchor_weight)
    return {"intent": intent, "slot": slot, "anchor": anchor}


def _cross_entropy(
    logits: Float[Array, "rows n classes"],
    is_allowed: Bool[Array, "#rows #n classes"],
    targets: Int[Array, "rows n"],
    weight: float,
) -> Term:
    log_probabilities = jax.nn.log_softmax(jnp.where(is_allowed, logits, -1e4))
    total = -(jax.nn.one_hot(targets, logits.shape[-1]) * log_probabilities).sum()
    return Term(total, (targets != NO_LABEL).sum(), weight)


def _unit(x: Array) -> Array:
    return x * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-12)
