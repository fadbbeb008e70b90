"""What training starts from. Each part's `prepare` is given it, and gives it back changed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from icsl_jax.confidence.calibration import Calibration
from icsl_jax.data.augmentation import find_fault
from icsl_jax.data.batch import Batch
from icsl_jax.data.bio import Span
from icsl_jax.data.descriptions import Described
from icsl_jax.data.examples import word_targets
from icsl_jax.data.labels import Labels
from icsl_jax.data.loading import read_unlabelled
from icsl_jax.data.padding import in_own_rows
from icsl_jax.data.record import Slot, Utterance, slots_in
from icsl_jax.data.slot_priors import SlotPriors
from icsl_jax.data.slot_texts import name_text, value_texts
from icsl_jax.data.splits import Splits
from icsl_jax.data.words import split_words
from icsl_jax.errors import list_names
from icsl_jax.inference.embedding import Embedder
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.inference.predictor import Predictor
from icsl_jax.model.adapter.weights import read_slots
from icsl_jax.model.joint import JointModel
from icsl_jax.model.spec import INTENT_OFFSETS, INTENT_VECTORS, ModelSpec, NetworkSpec, Params
from icsl_jax.part import Part
from icsl_jax.recipe import Hook, Recipe
from icsl_jax.storage.trained_lines import learnt_no_lines
from icsl_jax.training import hosts
from icsl_jax.training.initialization import Initial
from icsl_jax.training.resolve import ResolvedConfig

Vectors = Float[np.ndarray, "n pooled"]
_ENOUGH_VALUES = 32
"""Of a slot. More would only take longer."""


class Start(NamedTuple):
    """docs/extending.md describes each field. A part may replace those from `train` on."""

    spec: NetworkSpec
    data: Splits
    embed: Callable[[Iterable[str | Utterance]], Vectors]
    words: Callable[[Utterance], list[Span]]
    batch: Callable[[Iterable[str]], Batch]
    model: Callable[[Params], Predictor]
    load: Callable[[str], Predictor]
    read_slots: Callable[[Sequence[str], Sequence[Sequence[str]]], Params] | None
    is_new: Bool[np.ndarray, " intents"]
    train: list[Utterance]
    params: Params
    logit_offsets: Float[np.ndarray, " outputs"]
    copies: float = 1
    stand_ins: tuple[Utterance, ...] = ()
    temperature: float = 1.0
    slot_temperature: float = 1.0
    slot_priors: SlotPriors | None = None
    prepared: Any = None

    @property
    def prototypes(self) -> Vectors | None:
        """A cosine head's vector for each intent."""
        return unit(self.params[INTENT_VECTORS].T) if INTENT_VECTORS in self.params else None

    def with_prototypes(self, vectors: Vectors, length: float) -> "Start":
        """An intent whose row is all zeros keeps the vector that it has."""
        new = np.where(vectors.any(axis=1), length * unit(vectors).T, self.params[INTENT_VECTORS])
        return self._replace(params=self.params | {INTENT_VECTORS: new})

    def with_reminders(self, lines: Sequence[Utterance]) -> "Start":
        """Further lines that only keep something from being forgotten, so epochs get no longer."""
        share = len(lines) / len(self.train) if self.data.train else 0
        return self._replace(train=[*self.train, *lines], copies=self.copies * (1 + share))

    @property
    def learns(self) -> bool:
        """Steps on stand-ins alone would only make the prototypes worse."""
        needs_steps = bool(self.spec.labels.intents) and INTENT_VECTORS not in self.params
        return needs_steps or not set(self.train) <= set(self.stand_ins)

    def tags(self, utterance: Utterance) -> list[int]:
        return word_targets(utterance, self.words(utterance), self.spec.labels)

    def slot_texts(self) -> tuple[list[str], list[list[str]]]:
        """Each slot's name and description, and its values: those listed, and then train's."""
        listed, marked = self.data.descriptions.slots, defaultdict[str, dict[str, None]](dict)
        for slot in slots_in(self.data.train):
            marked[slot.kind][slot.value] = None
        names, values = [], []
        for kind in self.spec.labels.slots:
            own = listed.get(Slot.of_kind(kind, "", 0, 0).label, Described("", 0))
            names.append(name_text(kind, own.text))
            known = list(dict.fromkeys([*own.examples, *marked[kind]]))
            values.append(value_texts(known[:: 1 + len(known) // _ENOUGH_VALUES]))
        return names, values

    def further_examples(self) -> list[Utterance]:
        """What parts have added to show the intents, such as names. Copies with slots are not."""
        own, added = set(self.data.train), dict.fromkeys([*self.stand_ins, *self.train])
        return [each for each in added if not each.slots and each not in own]

    def users_lines(self) -> list[Utterance]:
        """Those that are trained on, labelled or not."""
        texts = {each.text for each in self.train}
        return [*self.data.train, *(each for each in self.data.unlabelled if each.text in texts)]


def unit(vectors: Vectors) -> Vectors:
    """Each row at a length of 1, unless it is all zeros."""
    scaled: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)
    return scaled


def centred(vectors: Vectors) -> Vectors:
    """Without what all the rows have in common, and at a length of 1 again."""
    return unit(vectors - vectors.mean(0)) if len(vectors) > 1 else vectors


def run_prepare(
    config: ResolvedConfig,
    recipe: Recipe,
    spec: ModelSpec,
    params: Params,
    load: Callable[[str], Predictor],
    initial: Initial,
) -> tuple[Recipe, ModelSpec, Start]:
    """Each with what the parts have made."""
    splits, earlier, embedder = config.splits, initial.warm_start, _embedder(spec, params)
    # `token_cosine`'s vectors lie among the tokens', as do those that an adapter reads.
    by_mean = embedder if spec.network.pooling == "mean" else _mean_embedder(spec, params)
    embedder = by_mean if INTENT_OFFSETS in params else embedder
    unlabelled = [*splits.unlabelled, *read_unlabelled(config.settings)]
    learnt = earlier.labels.intents if earlier and earlier.network.intent_head != "linear" else ()
    if spec.custom_heads:  # They are made later, since they may ask for what is prepared.
        params = {n: a for n, a in params.items() if not n.startswith(("intent_", "slot_"))}
    start = Start(
        spec.network,
        replace(splits, dev=[], test=[], tests={}, unlabelled=unlabelled),
        partial(_embed, embedder),
        lambda utterance: split_words(utterance, spec.aligner.splitting),
        lambda texts: in_own_rows([spec.aligner.align(Utterance(t)).windows[0] for t in texts]),
        lambda params: Predictor(spec, JaxRunner(JointModel(spec.network), params)),
        load,
        partial(_read_slots, initial.adapter, by_mean) if initial.adapter else None,
        ~np.isin(spec.labels.intents, learnt),
        list(splits.train),
        dict(params),
        np.zeros(spec.network.num_intents),
    )
    recipe, start = _through_parts(recipe, start)
    if not start.train:  # Only slots are listed, and a run takes at least one step.
        start = start._replace(train=splits.texts(), stand_ins=tuple(splits.texts()))
    calibration = Calibration(float(start.temperature), 1 / float(start.slot_temperature))
    if earlier and initial.folder and not learnt_no_lines(initial.folder):
        # The parts have judged by lines that this encoder has learnt, and would be too sure.
        calibration = replace(earlier.calibration, threshold=0.0)
    decoding = replace(spec, calibration=calibration, slot_priors=start.slot_priors)
    return recipe, decoding, start


def _embedder(spec: ModelSpec, params: Params) -> Embedder:
    # Many runs never ask for it.
    return Embedder(spec, cache(lambda: JaxRunner(JointModel(spec.network), params)))


def _mean_embedder(spec: ModelSpec, params: Params) -> Embedder:
    """Its intent head is not read."""
    network = replace(spec.network, pooling="mean", intent_head="cosine")
    unread = np.ones((network.architecture.hidden_size, network.num_intents), np.float32)
    return Embedder(
        spec, cache(lambda: JaxRunner(JointModel(network), params | {INTENT_VECTORS: unread}))
    )


def _embed(embedder: Embedder, texts: Iterable[str | Utterance]) -> Vectors:
    # One host's rounding, so that all draw the same conclusions.
    return hosts.from_lead(unit(embedder.pooled(texts)))


def _read_slots(
    adapter: Params, embedder: Embedder, names: Sequence[str], values: Sequence[Sequence[str]]
) -> Params:
    vectors = _embed(embedder, [*names, *(text for each in values for text in each)])
    of_names, *of_values = np.split(vectors, np.cumsum([len(names), *map(len, values[:-1])]))
    return read_slots(adapter, of_names, unit(np.array([each.sum(0) for each in of_values])))


def _through_parts(recipe: Recipe, start: Start) -> tuple[Recipe, Start]:
    """The last part's result, and the recipe with what each part has kept for its other hooks."""
    prepared: dict[Part, Any] = {}
    for hook in recipe.hooks("prepare"):
        given = hook(start)
        if not isinstance(given, Start):
            raise hook.mistake(f"prepare must return start._replace(...), not {given!r:.60}.")
        if not hook.part.is_built_in:
            _check(hook, given, start)
        if given.prepared is not None:
            prepared[hook.part] = given.prepared
        start = given._replace(train=list(given.train), prepared=None)
    return recipe.with_prepared(prepared), start


def _check(hook: Hook, given: Start, before: Start) -> None:
    for name in Start._fields[: Start._fields.index("train")]:
        if getattr(given, name) is not getattr(before, name):
            raise hook.mistake(f"prepare cannot replace start.{name}, which is only to be read.")
    if not isinstance(given.train, list | tuple):
        raise hook.mistake(f"start.train must be a list of Utterances, not {given.train!r:.60}.")
    check_utterances(hook, given.train, before.spec.labels)
    offsets = np.asarray(given.logit_offsets)
    if offsets.shape != (before.spec.num_intents,) or not np.isfinite(offsets).all():
        raise hook.mistake("start.logit_offsets must be spec.num_intents finite numbers.")
    if not (given.copies >= 1 and min(given.temperature, given.slot_temperature) > 0):
        raise hook.mistake("start.copies must be at least 1, and the temperatures above 0.")


def check_utterances(hook: Hook, given: Any, labels: Labels) -> list[Utterance]:
    with hook.running():
        utterances = list(given) if isinstance(given, Iterable) else []
    if not utterances or not all(isinstance(each, Utterance) for each in utterances):
        raise hook.mistake(f"{hook.name} must return some Utterances, not {given!r:.60}.")
    for each in utterances:
        if fault := find_fault(each):
            raise hook.mistake(f"{hook.name} gave {each.text[:80]!r}, {fault}.")
    if unknown := labels.unknown(utterances):
        raise hook.mistake(f"{hook.name} gave labels that train lacks: {list_names(unknown, 5)}.")
    return utterances


def starting_params(
    recipe: Recipe, params: Params, before: Mapping[str, Any], start: Start
) -> Params:
    """The model's `params`, with those that the parts have changed since `before`."""
    changed = {name: a for name, a in start.params.items() if a is not before.get(name)}
    for name, array in changed.items():
        if name not in params or np.shape(array) != params[name].shape:
            raise recipe.mistake(
                "prepare",
                f"prepare sets {name} in the shape {np.shape(array)}, and the model has no such "
                "parameter. make_params adds new ones.",
            )
    return params | hosts.from_lead({n: np.array(a, np.float32) for n, a in changed.items()})
