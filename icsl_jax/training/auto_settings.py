"""Settings that suit the data, for the keys that a config leaves out. See docs/config.md."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from icsl_jax.config.settings import ModelSettings, flatten, make_settings
from icsl_jax.data.record import Utterance
from icsl_jax.data.splits import Splits
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.storage import model_folder
from icsl_jax.storage.run_folder import find_model

Keys = dict[str, Any]
SMALL_BELOW, LARGE_FROM = 2_000, 50_000
NONE_TO_SPARE_UP_TO, FEW_BELOW = 10, 100
"""Lines of the median intent."""
DEEPER_ENCODER = "sentence-transformers/all-MiniLM-L12-v2"
_INHERITED = (
    *("model.encoder", "model.system", "model.pooling", "model.intent_head", "model.slot_head"),
    *("data.intent_policy", "data.max_length", "data.lowercase", "data.special_tokens"),
)


def choose_dev_share(given: Mapping[str, Any], splits: Splits) -> Keys:
    """No dev is held out where every line counts, and the cosine head can calibrate without one."""
    asked = make_settings(given)
    is_needed = asked.train.patience or given.get("train.keep", "last") != "last"
    if "data.dev_share" in given or splits.dev or is_needed or asked.data.is_sampled:
        return {}
    is_scarce = _cosine_shots(given, splits.train) <= NONE_TO_SPARE_UP_TO
    return {"data.dev_share": 0.0} if is_scarce else {}


def choose(given: Mapping[str, Any], splits: Splits) -> Keys:
    """For the splits as they are drawn. `given` has dotted keys."""
    chosen, asked = choose_as_first_release(given, len(splits.train)), make_settings(given)
    if _has_own_recipe(given):
        return chosen
    # As the rate falls to 0 the last epoch is the best, and a dev set picks another only by luck.
    more: Keys = {} if asked.train.patience else {"train.keep": "last"}
    has_slots = asked.model.task != "intent" and any(u.slots for u in splits.train)
    if _cosine_shots(given, splits.train) < FEW_BELOW:
        more |= {"model.intent_head": "cosine", "train.intent_names": True}
        if not has_slots and "train.epochs" in chosen:
            more["train.epochs"] = max(2, round(0.6 * chosen["train.epochs"]))
    is_new_transformer = asked.model.system == "bert" and not asked.model.start_from
    if has_slots and is_new_transformer and len(splits.train) < SMALL_BELOW:
        more["model.slot_head"] = "bigram"
    if has_slots and splits.lookups:
        more["train.swapped_copies"] = 5
    return chosen | {key: value for key, value in more.items() if key not in given}


def _has_own_recipe(given: Mapping[str, Any]) -> bool:
    """These two were tuned for the heads that the config has, so it gets no others."""
    return {"train.epochs", "train.learning_rate"} <= given.keys()


def _cosine_shots(given: Mapping[str, Any], train: Sequence[Utterance]) -> float:
    """The lines of the median intent, or infinity where the cosine head is not to be chosen."""
    wanted = {"model.pooling": "mean", "model.intent_head": "cosine"}
    asked = make_settings({**wanted, **given})
    model, counts = asked.model, Counter(frozenset(u.intents) for u in train if u.intent)
    fits = (model.system, model.pooling, model.intent_head) == ("bert", "mean", "cosine")
    has_intents = len(counts) > 1 and model.task != "slots" and asked.data.intent_policy != "multi"
    if not (fits and has_intents) or model.start_from or _has_own_recipe(given):
        return math.inf
    return median(counts.values())


def choose_as_first_release(given: Mapping[str, Any], utterances: int) -> Keys:
    """Never change this: a run of that release is found again by these choices."""
    asked = make_settings(given)
    chosen: Keys = {
        "model.encoder": ModelSettings.encoder if utterances < LARGE_FROM else DEEPER_ENCODER,
        "model.pooling": "mean",
        "train.epochs": max(2, round(12 * (500 / utterances) ** 0.3)),
        "train.batch_size": 16 if utterances < SMALL_BELOW else 32,
        "train.keep": "last" if utterances < SMALL_BELOW else "best",
    }
    if asked.distil.teacher:
        chosen |= {"train.epochs": 2 * chosen["train.epochs"], "train.swapped_copies": 5}
    if asked.model.start_from:
        stored = flatten(
            model_folder.read_description(find_model(asked.model.start_from))["settings"]
        )
        chosen |= {key: stored[key] for key in _INHERITED if key in stored}
    if "train.learning_rate" not in given:
        chosen |= _rates(make_settings({**chosen, **given}).model, "model.encoder" in given)
    return {key: value for key, value in chosen.items() if key not in given}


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
