"""Settings that suit the data, for the keys that a config leaves out. See docs/config.md.

A choice follows from the data and from what is trained on it, and never from another of the keys
that are chosen here. So setting one of those changes it alone, as an ablation needs. The encoder
and its adapter are what is trained, so some choices do follow from them.
"""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from icsl_jax.config.keys import BUILT_IN_ADAPTER, DataSettings, ModelSettings, Settings
from icsl_jax.config.settings import flatten, make_settings
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.familiarity import is_readable
from icsl_jax.data.loading import QUIET, draw_splits, under_policy
from icsl_jax.data.near_copies import near_copy_groups
from icsl_jax.data.record import NO_INTENT, Utterance
from icsl_jax.data.splits import Splits
from icsl_jax.data.words import Splitting
from icsl_jax.model.adapter.files import fits
from icsl_jax.model.encoders.pretrained import check_encoder, find_encoder
from icsl_jax.model.encoders.sentence import sentence_encoder
from icsl_jax.model.encoders.tokenizer import load_tokenizer
from icsl_jax.model.spec import MEAN_POOLING, HeadScales
from icsl_jax.storage import model_folder
from icsl_jax.storage.run_folder import find_model, find_models
from icsl_jax.storage.trained_lines import learnt_no_lines
from icsl_jax.system.hub import UnreachableHubError

logger = logging.getLogger(__name__)
Keys = dict[str, Any]
SMALL_BELOW, LARGE_FROM = 2_000, 50_000
"""The second is a judgement: the deeper encoder has not been measured at that size."""
NONE_TO_SPARE_UP_TO, FEW_BELOW = 10, 100
"""Examples of the median intent."""
FEW_SLOTS_BELOW, AUGMENTED_BELOW = 150, 200
"""Examples in all."""
FULL_RATE_FROM = 200
"""Examples, for an encoder with an adapter."""
RARE_SETS = 0.02
"""Up to this share of examples with several intents, each set is learnt as a class."""
UNLABELLED_EPOCHS = 3
DEEPER_ENCODER = "sentence-transformers/all-MiniLM-L12-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_INHERITED = (
    *("model.encoder", "model.system", "model.pooling", "model.intent_head", "model.slot_head"),
    *(f"model.{name}" for name in (*HeadScales._fields, "size_weight", "intent_bonus")),
    *("data.intent_policy", "data.max_length", "data.lowercase", "data.special_tokens"),
    "train.intent_names",
)


def choose(given: Mapping[str, Any], splits: Splits) -> Keys:
    """`given` has dotted keys, and `splits` are as they were read."""
    chosen = _of_teacher(teacher) if (teacher := given.get("distil.teacher")) else Keys()
    asked = make_settings(chosen | dict(given))
    model, splits = asked.model, splits.for_task(asked.model.task)
    inherited = _inherited(model.start_from, splits) if model.start_from else {}
    if not asked.distil.teacher and _has_sets(splits.train):
        chosen["data.intent_policy"] = "multi"
    data = make_settings(chosen | inherited | dict(given)).data
    splits, is_multi = under_policy(splits, data), data.intent_policy == "multi"
    is_new_transformer = model.system == "bert" and not model.start_from

    def has_few_shots(train: Sequence[Utterance], most: float) -> bool:
        if is_multi:
            counts = Counter[object](intent for u in train for intent in u.intents)
        else:
            counts = Counter(frozenset(u.intents) for u in train if u.intent)
        shots = [*counts.values(), *(0 for _ in splits.lacking_intents())]
        return model.system == "bert" and len(shots) > 1 and median(shots) <= most

    # Where every example counts, none is held out. The parts then calibrate from train.
    if not splits.dev and not data.is_sampled:
        different = dict(zip(near_copy_groups(splits.train).tolist(), splits.train, strict=True))
        has_few_slots = len(different) < FEW_SLOTS_BELOW and not any(u.intent for u in splits.train)
        if has_few_slots or has_few_shots(list(different.values()), NONE_TO_SPARE_UP_TO):
            chosen["data.dev_share"] = 0.0
    data = replace(data, dev_share=chosen.get("data.dev_share", DataSettings.dev_share))
    train = draw_splits(splits, data, asked.seed, QUIET).train
    size, has_slots = len(train), any(u.slots for u in train)
    chosen |= {
        "model.encoder": ModelSettings.encoder if size < LARGE_FROM else DEEPER_ENCODER,
        "model.pooling": "mean",
        "train.epochs": max(2, round(12 * (500 / size) ** 0.3)) if size else UNLABELLED_EPOCHS,
        "train.batch_size": 16 if size < SMALL_BELOW else 32,
        # As the rate falls to 0 the last epoch is the best, and dev picks another only by luck.
        "train.keep": "last",
    }
    if model.system != "intent_gating" and not model.start_from:
        if "model.encoder" not in given and not _default_can_read(replace(splits, train=train)):
            chosen["model.encoder"] = _multilingual_encoder()
        elif "model.encoder" in given and "model.pooling" not in given:
            chosen["model.pooling"] = _pooling(model)
        elif (size < SMALL_BELOW or splits.descriptions) and _takes_adapter(given, asked, size):
            chosen["model.adapter"] = BUILT_IN_ADAPTER
    needs_vectors = splits.lacking_intents() or splits.unlabelled or splits.label_sets
    if is_multi and is_new_transformer:
        chosen |= {"model.intent_head": "token_cosine", "train.intent_names": True}
    elif is_new_transformer and (needs_vectors or has_few_shots(train, FEW_BELOW - 0.5)):
        chosen |= {"model.intent_head": "cosine", "train.intent_names": True}
        if size and not has_slots:
            chosen["train.epochs"] = max(2, round(0.6 * chosen["train.epochs"]))
    model = make_settings({**chosen, **inherited, **given}).model
    is_adapted = _has_adapter(model)
    if has_slots:
        epochs, has_lookups = chosen["train.epochs"], bool(splits.lookups)
        chosen |= _for_slots(size, epochs, is_multi, asked, has_lookups, is_adapted)
    if is_adapted and size and (has_slots or splits.lacking_slots()):
        chosen["rehearsal.lines"] = 4
    if asked.distil.teacher:
        chosen |= {"train.epochs": 2 * chosen["train.epochs"], "train.swapped_copies": 5}
    chosen |= inherited
    if not {"train.learning_rate", "train.head_rate_factor"} <= given.keys():
        chosen |= _rates(model, "model.encoder" in given)
        if is_adapted and 0 < size < FULL_RATE_FROM and _starts_zero_shot(model, train):
            # A few examples are to change little of what pretraining has taught.
            rate = chosen["train.learning_rate"] * size / FULL_RATE_FROM
            chosen["train.learning_rate"] = round(rate, 9)
    return {key: value for key, value in chosen.items() if key not in given}


def _has_sets(train: Sequence[Utterance]) -> bool:
    sizes = Counter(len(u.intents) for u in train if u.intent is not None)
    return bool(sizes[0]) or sizes.total() - sizes[1] > RARE_SETS * sizes.total()


def _of_teacher(teacher: str) -> Keys:
    """A student can learn only what its teacher has."""
    settings = flatten(model_folder.read_description(find_models(teacher)[0])["settings"])
    return {key: settings[key] for key in ("model.task", "data.intent_policy")}


def _inherited(start_from: str, splits: Splits) -> Keys:
    stored = model_folder.read_description(find_model(start_from))
    settings = flatten(stored["settings"])
    keys = {key: settings[key] for key in _INHERITED}
    if not stored["labels"]["slots"]:
        del keys["model.slot_head"]
    if keys["data.intent_policy"] != "multi" and any(u.intent == NO_INTENT for u in splits.train):
        keys |= {"data.intent_policy": "multi", "model.intent_head": "token_cosine"}
    return keys


def _for_slots(
    size: int, epochs: int, is_multi: bool, asked: Settings, has_lookups: bool, is_adapted: bool
) -> Keys:
    keys = Keys()
    if size < SMALL_BELOW and asked.model.system == "bert":
        keys["model.slot_head"] = "bigram"
        if not asked.distil.teacher:
            keys["model.slot_prior_penalty"] = 5.0
    if has_lookups:
        keys["train.swapped_copies"] = 5
    if size < AUGMENTED_BELOW and not asked.distil.teacher:
        keys |= {"train.swapped_copies": 20, "train.epochs": 2 * epochs}
        if not is_adapted:
            keys["train.masked_values"] = 0.2
    if is_multi:  # The intents' loss is then a sum over them all, which drowns the slots'.
        keys["train.slot_loss_weight"] = 3.0
        if size >= SMALL_BELOW:
            keys |= {"train.swapped_copies": 5, "train.share_tag_parts": True}
    return keys


def _takes_adapter(given: Mapping[str, Any], asked: Settings, size: int) -> bool:
    """It is for the whole default encoder, with the weights that it was made for."""
    if "model.encoder" in given or asked.model.layers or asked.data.label_sets:
        return False
    is_default = asked.model.system == "bert" and size < LARGE_FROM
    return is_default and fits(BUILT_IN_ADAPTER, find_encoder(ModelSettings.encoder))


def _default_can_read(splits: Splits) -> bool:
    tokenizer = load_tokenizer(find_encoder(ModelSettings.encoder))
    return is_readable(Aligner(tokenizer, Splitting("characters"), 4), splits)


def _multilingual_encoder() -> str:
    try:
        check_encoder(MULTILINGUAL_ENCODER)
    except UnreachableHubError as error:
        raise UnreachableHubError(
            f"The text does not seem to be English, so it needs another encoder. {error} To keep "
            f"the English one, set model.encoder={ModelSettings.encoder}."
        ) from None
    return MULTILINGUAL_ENCODER


def _pooling(model: ModelSettings) -> str:
    """The encoder's own, which is most often the mean."""
    encoder = find_encoder(model.encoder)
    try:
        own = sentence_encoder(replace(model, pooling="sentence"), encoder)
    except UnreachableHubError:
        logger.warning(
            "The Hub cannot be asked how %s pools its tokens, so their mean is taken. If that is "
            "right, set model.pooling=mean.",
            model.encoder,
        )
        return "mean"
    return "mean" if own.modules == MEAN_POOLING and own.pools_prompt else "sentence"


def _has_adapter(model: ModelSettings) -> bool:
    """Its own, or one that is merged into the model that it starts from."""
    if not model.start_from:
        return bool(model.adapter)
    stored = model_folder.read_description(find_model(model.start_from))
    return bool(stored["settings"]["model"]["adapter"])


def _starts_zero_shot(model: ModelSettings, train: Sequence[Utterance]) -> bool:
    """A label that it cannot read, or a mistake that it has learnt, needs the full rate."""
    if not model.start_from:
        return True
    folder = find_model(model.start_from)
    return learnt_no_lines(folder) and not model_folder.read_spec(folder).labels.unknown(train)


def _rates(model: ModelSettings, names_encoder: bool) -> dict[str, float]:
    if model.system != "bert":
        return {"train.learning_rate": 2e-3, "train.head_rate_factor": 1}
    if model.start_from:
        width = model_folder.read_spec(
            find_model(model.start_from)
        ).network.architecture.hidden_size
    else:
        width = find_encoder(model.encoder).architecture.hidden_size if names_encoder else 384
    if width > 512:
        return {"train.learning_rate": 5e-5 if width < 1024 else 2e-5, "train.head_rate_factor": 40}
    return {"train.learning_rate": 2e-4}
