"""Settings that suit the data, for the keys that a config leaves out. See docs/config.md.

A choice follows from the data and from what is trained on it, and never from another of the keys
that are chosen here. So setting one of those changes it alone, as an ablation needs.
"""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from icsl_jax.config.settings import DataSettings, ModelSettings, flatten, make_settings
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.familiarity import MOST_UNFAMILIAR, unfamiliarity
from icsl_jax.data.loading import QUIET, draw_splits
from icsl_jax.data.near_copies import near_copy_groups
from icsl_jax.data.record import Utterance
from icsl_jax.data.splits import Splits
from icsl_jax.data.words import Splitting
from icsl_jax.model.encoders.pretrained import check_encoder, find_encoder
from icsl_jax.model.encoders.sentence import sentence_encoder
from icsl_jax.model.encoders.tokenizer import load_tokenizer
from icsl_jax.model.spec import MEAN_POOLING
from icsl_jax.storage import model_folder
from icsl_jax.storage.run_folder import find_model
from icsl_jax.system.hub import UnreachableHubError

logger = logging.getLogger(__name__)
Keys = dict[str, Any]
SMALL_BELOW, LARGE_FROM = 2_000, 50_000
NONE_TO_SPARE_UP_TO, FEW_BELOW = 10, 100
"""Examples of the median intent."""
DEEPER_ENCODER = "sentence-transformers/all-MiniLM-L12-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_INHERITED = (
    *("model.encoder", "model.system", "model.pooling", "model.intent_head", "model.slot_head"),
    *("data.intent_policy", "data.max_length", "data.lowercase", "data.special_tokens"),
)


def choose(given: Mapping[str, Any], splits: Splits) -> Keys:
    """`given` has dotted keys, and `splits` are as they were read."""
    asked, chosen = make_settings(given), Keys()
    data, model = asked.data, asked.model
    is_new_transformer = model.system == "bert" and not model.start_from
    picks_one_intent = model.task != "slots" and data.intent_policy != "multi"

    def has_few_shots(train: Sequence[Utterance], most: float) -> bool:
        counts = Counter(frozenset(u.intents) for u in train if u.intent).values()
        return (
            is_new_transformer and picks_one_intent and len(counts) > 1 and median(counts) <= most
        )

    # Where every example counts, none is held out. Leaving one out in turn then calibrates.
    if not splits.dev and not data.is_sampled:
        different = dict(zip(near_copy_groups(splits.train).tolist(), splits.train, strict=True))
        if has_few_shots(list(different.values()), NONE_TO_SPARE_UP_TO):
            chosen["data.dev_share"] = 0.0
    data = replace(data, dev_share=chosen.get("data.dev_share", DataSettings.dev_share))
    train = draw_splits(splits, data, asked.seed, QUIET).train
    size, has_slots = len(train), model.task != "intent" and any(u.slots for u in train)
    chosen |= {
        "model.encoder": ModelSettings.encoder if size < LARGE_FROM else DEEPER_ENCODER,
        "model.pooling": "mean",
        "train.epochs": max(2, round(12 * (500 / size) ** 0.3)),
        "train.batch_size": 16 if size < SMALL_BELOW else 32,
        # As the rate falls to 0 the last epoch is the best, and dev picks another only by luck.
        "train.keep": "last",
    }
    if model.system != "intent_gating" and not model.start_from:
        if "model.encoder" not in given and not _default_can_read(train):
            chosen["model.encoder"] = _multilingual_encoder()
        elif "model.encoder" in given and "model.pooling" not in given:
            chosen["model.pooling"] = _pooling(model)
    if asked.distil.teacher:
        chosen |= {"train.epochs": 2 * chosen["train.epochs"], "train.swapped_copies": 5}
    if has_few_shots(train, FEW_BELOW - 0.5):
        chosen |= {"model.intent_head": "cosine", "train.intent_names": True}
        if not has_slots:
            chosen["train.epochs"] = max(2, round(0.6 * chosen["train.epochs"]))
    if has_slots and is_new_transformer and size < SMALL_BELOW:
        chosen["model.slot_head"] = "bigram"
    if has_slots and splits.lookups:
        chosen["train.swapped_copies"] = 5
    if model.start_from:
        stored = flatten(model_folder.read_description(find_model(model.start_from))["settings"])
        chosen |= {key: stored[key] for key in _INHERITED}
    if not {"train.learning_rate", "train.head_rate_factor"} <= given.keys():
        chosen |= _rates(make_settings({**chosen, **given}).model, "model.encoder" in given)
    return {key: value for key, value in chosen.items() if key not in given}


def _default_can_read(train: Sequence[Utterance]) -> bool:
    tokenizer = load_tokenizer(find_encoder(ModelSettings.encoder))
    return unfamiliarity(Aligner(tokenizer, Splitting("characters"), 4), train) <= MOST_UNFAMILIAR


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
        own = sentence_encoder(replace(model, pooling="sentence"), encoder).modules
    except UnreachableHubError:
        logger.warning(
            "The Hub cannot be asked how %s pools its tokens, so their mean is taken. If that is "
            "right, set model.pooling=mean.",
            model.encoder,
        )
        return "mean"
    return "mean" if own == MEAN_POOLING else "sentence"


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
