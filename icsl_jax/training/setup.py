"""What a run is set up with: the model's description, the data in arrays, and its length."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float

from icsl_jax.config.keys import Settings
from icsl_jax.data import audit, sources
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.familiarity import is_readable, unfamiliarity
from icsl_jax.data.labels import Labels
from icsl_jax.data.punctuation import is_punctuation
from icsl_jax.data.record import Utterance
from icsl_jax.data.splits import Splits, show_files
from icsl_jax.data.synonyms import Synonyms
from icsl_jax.data.word_rules import choose_splitting
from icsl_jax.data.words import Splitting
from icsl_jax.errors import UserError, list_names
from icsl_jax.inference.jax_runner import JaxRunner
from icsl_jax.inference.predictor import Predictor
from icsl_jax.metrics.custom_scores import CustomScores
from icsl_jax.metrics.evaluation import warn_of_unknown_labels
from icsl_jax.model.joint import JointModel
from icsl_jax.model.spec import (
    PREDICTING_HOOKS,
    Architecture,
    CustomCode,
    HeadScales,
    ModelSpec,
    NetworkSpec,
    Params,
)
from icsl_jax.recipe import Recipe
from icsl_jax.system import hardware
from icsl_jax.training import parallel
from icsl_jax.training.auto_settings import MULTILINGUAL_ENCODER
from icsl_jax.training.checks import Checked
from icsl_jax.training.feed import Feed, Timeline
from icsl_jax.training.initialization import Initial
from icsl_jax.training.param_layout import Vocabulary
from icsl_jax.training.resolve import ResolvedConfig
from icsl_jax.training.step import TrainFns

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainSetup:
    config: ResolvedConfig
    hashes: dict[str, str]
    """The config's, and the encoder's."""
    recipe: Recipe
    spec: ModelSpec
    model: JointModel
    """As it predicts: in float32 and without dropout, unlike that in `fns`."""
    fns: TrainFns
    feed: Feed
    vocabulary: Vocabulary
    learning_rates: Float[np.ndarray, " counts"]
    steps_per_call: int
    further_examples: Sequence[Utterance]
    shipped: set[str]
    """Those of a method's inputs that go into the model."""
    lines: Sequence[Utterance]
    """All the users' texts that it trains on, labelled or not."""
    earlier: Path | None
    """The model that it starts from."""
    checked: Checked

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def timeline(self) -> Timeline:
        return self.feed.timeline

    @property
    def custom_scores(self) -> CustomScores:
        return CustomScores(self.recipe)

    def saved_params(self, trained: Params) -> Params:
        """The model's, from those that the steps hold, by name and on the host."""
        fns = self.fns
        return jax.device_get(fns.as_scored(self.vocabulary.expand(fns.without_state(trained))))

    def predictor(self, trained: Params) -> Predictor:
        """The model as it is so far, with confidences that are not yet calibrated."""
        return Predictor(self.spec, JaxRunner(self.model, self.saved_params(trained)))

    @property
    def precision(self) -> str:
        return "bfloat16" if self.fns.model.bfloat16 else "float32"

    @property
    def is_async(self) -> bool:
        """Whether steps go on while the host scores and saves, which takes a copy of the state.

        A CPU with long steps would gain nothing for that memory.
        """
        return parallel.on_accelerator() or self.steps_per_call > 1


def labels_given(recipe: Recipe, load: Callable[[str], Predictor]) -> ModelSpec | None:
    """The model that a part takes its labels from, and so its words too."""
    if not ((hook := recipe.hook("labels_from")) and (path := hook())):
        return None
    with hook.running():
        return load(path).spec


def find_splitting(config: ResolvedConfig, given: ModelSpec | None) -> Splitting:
    if given:
        return given.aligner.splitting
    return config.stored_splitting or choose_splitting(config.splits.texts())


def make_spec(
    config: ResolvedConfig,
    recipe: Recipe,
    initial: Initial,
    splitting: Splitting,
    given: ModelSpec | None,
) -> ModelSpec:
    data, model, train = config.settings.data, config.settings.model, config.splits.train
    size, source = initial.architecture, given or initial.warm_start
    _check_fits_encoder(config.settings, size)
    if given:
        labels = _labels_of(given, config.splits.train, model.task)
    else:
        labels = _find_labels(config, recipe, source.labels if source else None)
    if labels.weighs_intents:
        labels = replace(labels, intent_bonus=model.intent_bonus, size_weight=model.size_weight)
    labels = replace(labels, slots_of_intents=_slots_of_intents(config.splits, labels))
    punctuation = {s.kind for u in train for s in u.slots or () if is_punctuation(s.value)}
    max_length = min(data.max_length, size.max_position_embeddings)
    spells = model.system == "intent_gating"
    aligner = Aligner(initial.tokenizer, splitting, max_length, spells)
    if max_length <= aligner.shortest_window:
        raise UserError(
            f"data.max_length is {max_length}, which the encoder's prompt would fill. Give over "
            f"{aligner.shortest_window}."
        )
    if not (spells or config.stored_splitting):
        names = aligner.name_unknown_symbols(u.text for u in config.splits.texts())
        names |= (source and source.aligner.symbol_names) or {}
        aligner = Aligner(initial.tokenizer, splitting, max_length, symbol_names=names)
    heads = (model.slot_head, model.pooling, model.system, model.intent_head, initial.sentence)
    scales, sample_seed = HeadScales.of(asdict(model)), config.splits.sample_seed
    hooks = tuple(name for name in PREDICTING_HOOKS if recipe.hooks(name))
    return ModelSpec(
        NetworkSpec(size, labels, *heads, size.is_multilingual, aligner.special_ids, scales),
        aligner,
        synonyms=(source.synonyms if source else Synonyms()) | config.splits.all_synonyms(),
        custom=CustomCode(config.method.sha256, hooks, {}) if config.method and hooks else None,
        punctuation_slots=frozenset(punctuation).union(source.punctuation_slots if source else ()),
        task=model.task,
        sample_seed=config.settings.seed if sample_seed is None else sample_seed,
    )


def _slots_of_intents(splits: Splits, labels: Labels) -> dict[str, tuple[str, ...]]:
    """A label with no examples may go with any of the other kind."""
    taken = {name: set(labels.slots) for name in splits.lacking_intents()}
    unmarked = set(labels.slots).intersection(splits.lacking_slots())
    for line in splits.train:
        for name in line.intents:
            taken.setdefault(name, set(unmarked)).update(slot.kind for slot in line.slots or ())
    return {name: tuple(sorted(kinds)) for name, kinds in sorted(taken.items()) if kinds}


def _labels_of(given: ModelSpec, train: Sequence[Utterance], task: str) -> Labels:
    if unknown := given.labels.unknown(train):
        advice = "" if given.task == "joint" else f", with model.task={given.task}"
        raise UserError(
            f"The model to learn from lacks labels that the data has: {list_names(unknown, 10)}. "
            f"Give the data that it was trained on{advice}."
        )
    return given.labels.for_task(task)


def _find_labels(config: ResolvedConfig, recipe: Recipe, kept: Labels | None) -> Labels:
    settings, splits = config.settings, config.splits
    policy, most = settings.data.intent_policy, settings.data.most_intents
    listed = splits.lacking_intents()
    labels = Labels.from_data(splits.train, policy, kept, listed, most)
    if labels.most_intents:
        # So few examples do not show how large a set may be. An earlier run keeps its head's shape.
        is_sparse = 2 * len(listed) > len(labels.intents)
        if is_sparse and config.origin["format_version"] >= 5:
            most = max(labels.most_intents, min(most, len(labels.intents)))
            labels = replace(labels, fewest_intents=0, most_intents=most)
        weighs = settings.model.intent_head == "token_cosine" or not labels.fewest_intents
        labels = replace(labels, weighs_intents=weighs)
    if not (lacking := [slot for slot in splits.lacking_slots() if slot not in labels.slots]):
        return labels
    if settings.model.adapter or splits.label_sets or recipe.hook("make_heads"):
        return replace(labels, slots=tuple(sorted({*labels.slots, *lacking})))
    logger.warning(
        "Without model.adapter, %s cannot find a slot by its name, so these are left out: %s. Mark "
        "each in some examples, or see docs/zero-shot.md.",
        settings.model.starting_point,
        list_names(lacking, 20),
    )
    return labels


def _check_fits_encoder(settings: Settings, size: Architecture) -> None:
    frozen, system = settings.train.frozen_layers, settings.model.system
    if frozen and system != "bert":
        raise UserError(f"train.frozen_layers is for model.system=bert, not {system}. Leave it 0.")
    if frozen > size.num_hidden_layers:
        raise UserError(
            f"train.frozen_layers is {frozen}, but the encoder has {size.num_hidden_layers} layers."
        )
    if size.max_position_embeddings < settings.data.max_length:
        logger.info(
            "The encoder reads %d tokens at a time, so longer utterances are read in windows of "
            "that size.",
            size.max_position_embeddings,
        )


def announce(setup: TrainSetup) -> None:
    """Say what is about to train, and what in it is likely to be a mistake."""
    settings, splits = setup.settings, setup.config.splits
    if (
        jax.default_backend() == "cpu"
        and hardware.nvidia_gpus()
        and os.environ.get("JAX_PLATFORMS") != "cpu"
    ):
        logger.warning(
            "This machine has an NVIDIA GPU, but JAX sees only the CPU. Run: pip install "
            '"jax[cuda12]" (or "jax[cuda13]").'
        )
    if settings.data.path and not sources.is_name(settings.data.path):
        show_files(splits.parts, Path(settings.data.path))
    for warning in audit.warnings(splits):
        logger.warning("%s", warning)
    if len(splits.dev) > len(splits.train) and settings.train.keep != "last":
        logger.warning(
            "Dev is larger than train, and chooses the epoch. For a fair result from few examples, "
            "set train.keep=last."
        )
    if splits.lookups and not settings.train.swapped_copies:
        logger.warning("The lookup tables are not used, since train.swapped_copies is 0.")
    _warn_of_unfamiliar_text(setup)
    scored = [*splits.dev, *splits.test] if settings.train.score_test else splits.dev
    warn_of_unknown_labels(setup.spec.labels, scored)
    if not splits.train and not setup.learning_rates.any():
        logger.info(
            "With no examples, the encoder stays as it is, and the labels are known by their "
            "words. Run folder: %s",
            setup.config.folder.path,
        )
        return
    logger.info(
        "Training from %s on %d utterances for %d steps, on %d x %s in %s. Run folder: %s",
        settings.model.starting_point,
        len(setup.lines),
        setup.timeline.steps,
        jax.device_count(),
        jax.local_devices()[0].device_kind,
        setup.precision,
        setup.config.folder.path,
    )


def _warn_of_unfamiliar_text(setup: TrainSetup) -> None:
    """For an encoder that was asked for. One that is chosen can read the data."""
    network = setup.spec.network
    if network.system == "intent_gating" or network.architecture.is_multilingual:
        return
    if not is_readable(aligner := setup.spec.aligner, splits := setup.config.splits):
        logger.warning(
            "The encoder's tokenizer lacks %.0f%% of train's words, or spells them in fragments. "
            "If the text is not English, use --config.model.encoder=%s",
            100 * unfamiliarity(aligner, splits.texts()),
            MULTILINGUAL_ENCODER,
        )
