"""What the untrained encoder makes of examples, labels and traffic: a start for the intent head."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from icsl_jax.confidence.calibrate import (
    FEWEST_EXAMPLES,
    NAMES_TEMPERATURE,
    PSEUDO_LABELS_TEMPERATURE,
    SETS_TEMPERATURE,
    LeftOut,
    left_out_distances,
    left_out_temperature,
)
from icsl_jax.confidence.scope import Features
from icsl_jax.data import background
from icsl_jax.data.label_words import LabelWords
from icsl_jax.data.near_copies import near_copy_groups
from icsl_jax.data.record import Utterance
from icsl_jax.inference.embedding import (
    ENOUGH_EXAMPLES,
    Vectors,
    embed,
    harmless_shifts,
    in_scope,
    only_in_scope,
    representatives,
    translated_features,
)
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.model.joint import JointModel
from icsl_jax.model.spec import INTENT_OFFSETS, INTENT_VECTORS, SIZE_LAYER, ModelSpec, Params
from icsl_jax.training import hosts, intent_vectors
from icsl_jax.training.intent_vectors import Rows, unit
from icsl_jax.training.resolve import ResolvedConfig
from icsl_jax.training.traffic import learn_from, usable_traffic

logger = logging.getLogger(__name__)
LENGTH = 5.0
"""Of the head's vectors. The cosine ignores it, but longer ones turn more slowly under Adam."""


@dataclass(frozen=True)
class FewShot:
    names: list[Utterance] = field(default_factory=list)
    """The intents' names and descriptions that are to be training examples."""
    estimates: LeftOut = field(default_factory=LeftOut)
    pseudo_labelled: list[Utterance] = field(default_factory=list)
    stand_ins: list[Utterance] = field(default_factory=list)
    """What the scope is fitted on for the intents that train lacks."""
    without_examples: tuple[int, ...] = ()
    is_final: bool = False
    """There are only the labels' words, and steps on those alone would make the model worse."""


class _Reader:
    """The encoder as training finds it."""

    def __init__(self, spec: ModelSpec, model: JointModel, params: Params) -> None:
        network = spec.network
        if INTENT_OFFSETS in params and network.pooling != "mean":
            # `token_cosine`'s vectors lie among the tokens'. The head in its place is not read.
            model = JointModel(replace(network, pooling="mean", intent_head="cosine"))
            shape = network.architecture.hidden_size, network.num_intents
            params = params | {INTENT_VECTORS: np.ones(shape, np.float32)}
        self.spec, self.runner = spec, JaxRunner(model, params)

    def embed(self, lines: Sequence[Utterance]) -> Vectors:
        # One host's rounding, so that all start from the same weights and keep the same names.
        return hosts.from_lead(embed(lines, self.spec, self.runner))

    def directions(self, texts: Iterable[str]) -> Rows:
        return unit(self.embed(list(map(Utterance, texts))).pooled)


def few_shot_init(
    config: ResolvedConfig,
    spec: ModelSpec,
    model: JointModel,
    params: Params,
    warm_start: ModelSpec | None,
) -> tuple[Params, FewShot]:
    """Start a cosine head at the intents' examples and words, as the encoder sees them."""
    labels, splits, wants_names = spec.labels, config.splits, config.settings.train.intent_names
    has_vectors, has_teacher = INTENT_VECTORS in params, bool(config.settings.distil.teacher)
    lacking = set(np.flatnonzero(np.isin(labels.intents, splits.lacking_intents())).tolist())
    words = LabelWords.of(labels.intents, splits.descriptions, lacking, wants_names)
    traffic = [] if has_teacher else usable_traffic(splits.unlabelled, labels, has_vectors)
    lacks_dev = len(only_in_scope(splits.dev)) < FEWEST_EXAMPLES
    is_needed = has_vectors or wants_names or lacks_dev or lacking
    examples = representatives(splits.train, labels) if is_needed else []
    if not (examples or lacking):
        return params, FewShot()
    if labels.weighs_intents:  # Sets can be so many that ten of each are most of train.
        examples = examples[:: 1 + len(examples) // ENOUGH_EXAMPLES]

    reader = _Reader(spec, model, params)
    features, pooled = reader.embed([*examples, *words.as_examples(labels)])
    of_examples, *of_words = np.split(unit(pooled), np.cumsum([len(examples), len(words.names)]))
    distances = None
    if lacks_dev and not (config.has_scope_by_angle or labels.weighs_intents):
        distances = _left_out_distances(examples, features[: len(examples)], reader)
    requests = words.as_requests(lacking)
    if requests and not labels.is_multi:
        of_words[0] = _with_requests(of_words[0], words, requests, reader)
    owners = [labels.intent_ids(example) for example in examples]
    start = intent_vectors.for_sets if labels.is_multi else intent_vectors.for_one_intent
    sums, words = start(len(labels.intents), of_examples, owners, words, of_words, lacking)
    if wants_names and examples:
        logger.info("%d of the %d intents' names serve as examples.", len(words.names), len(sums))

    pseudo_labelled: list[Utterance] = []
    temperature = 1.0
    if has_vectors:
        params = _started(params, sums, spec, splits.train, warm_start)
        if traffic:
            texts = reader.directions([*(u.text for u in traffic), *background.unrelated()])
            moved, pseudo_labelled = learn_from(traffic, texts, params[INTENT_VECTORS].T, labels)
            params[INTENT_VECTORS] = (LENGTH * moved.T).astype(np.float32)
        if labels.is_multi:
            temperature = SETS_TEMPERATURE
        elif examples:
            intents = np.array([ids[0] for ids in owners])
            guesses = intent_vectors.left_out_guesses(of_examples, intents, sums)
            temperature = left_out_temperature(guesses, intents)
        else:
            temperature = PSEUDO_LABELS_TEMPERATURE if pseudo_labelled else NAMES_TEMPERATURE

    names, stand_ins = words.as_examples(labels), []
    if config.has_scope_by_angle:
        stand_ins = [u for u in (*names, *pseudo_labelled) if labels.intent_ids(u)[0] in lacking]
        stand_ins += [Utterance(text, labels.intents[i]) for i in requests for text in requests[i]]
    untaught = lacking - {labels.intent_ids(each)[0] for each in pseudo_labelled}
    return params, FewShot(
        names,
        LeftOut(temperature, distances),
        pseudo_labelled,
        stand_ins,
        without_examples=() if has_teacher or labels.is_multi else tuple(sorted(untaught)),
        is_final=has_vectors and not (splits.train or pseudo_labelled or has_teacher),
    )


def _started(
    params: Params,
    sums: Rows,
    spec: ModelSpec,
    train: Sequence[Utterance],
    warm_start: ModelSpec | None,
) -> Params:
    """What an earlier model's head has learnt stays. A set's size starts at its odds in train."""
    labels, is_new = spec.labels, sums.any(axis=1)
    earlier_head = warm_start and warm_start.network.intent_head
    if warm_start and earlier_head != "linear":
        is_new &= ~np.isin(labels.intents, warm_start.labels.intents)
    vectors = np.where(is_new, LENGTH * unit(sums).T, params[INTENT_VECTORS])
    params = params | {INTENT_VECTORS: vectors.astype(np.float32)}
    sizes = Counter(len(u.intents) for u in train if u.intent is not None)
    if labels.set_sizes and sizes and earlier_head != "token_cosine":
        counts = np.array([sizes[size] for size in labels.set_sizes]) + 0.1
        odds = counts / (counts.sum() - counts + 0.1)
        params[f"{SIZE_LAYER}.bias"] = np.log(odds).astype(np.float32)
    return params


def _left_out_distances(
    examples: Sequence[Utterance], features: Features, reader: _Reader
) -> tuple[float, float] | None:
    if not (inside := only_in_scope(examples)):
        return None
    spec, runner, copies = reader.spec, reader.runner, near_copy_groups(inside)
    shifts = harmless_shifts(inside, translated_features(spec, runner), spec, runner)
    return left_out_distances(*in_scope(examples, features, spec.labels), copies, shifts)


def _with_requests(
    of_names: Rows, words: LabelWords, requests: dict[int, list[str]], reader: _Reader
) -> Rows:
    """A name that has such requests counts once, and their mean twice."""
    found = reader.directions(text for texts in requests.values() for text in texts)
    rows = of_names.copy()
    means = found.reshape(len(requests), -1, found.shape[1]).mean(1)
    rows[np.isin(list(words.names), list(requests))] += 2 * means
    return unit(rows)
