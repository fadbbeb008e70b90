"""Settings that suit the data, for the keys that a config leaves out. See docs/config.md."""

import logging
from collections.abc import Mapping
from typing import Any

from icsl_jax.config.settings import ModelSettings, Settings, flatten, make_settings
from icsl_jax.model import saved_model
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.runs.folder import find_model

logger = logging.getLogger(__name__)
SMALL_BELOW, LARGE_FROM = 2_000, 50_000
DEEPER_ENCODER = "sentence-transformers/all-MiniLM-L12-v2"
_INHERITED = (
    *("model.encoder", "model.system", "model.pooling", "model.slot_head"),
    *("data.intent_policy", "data.max_length", "data.lowercase", "data.special_tokens"),
)


def auto_settings(config: Mapping[str, Any], utterances: int) -> Settings:
    given = flatten(config)
    asked = make_settings(given)
    chosen: dict[str, Any] = {
        "model.encoder": ModelSettings.encoder if utterances < LARGE_FROM else DEEPER_ENCODER,
        "model.pooling": "mean",
        "train.epochs": max(2, round(12 * (500 / utterances) ** 0.3)),
        "train.batch_size": 16 if utterances < SMALL_BELOW else 32,
        # A small dev set would choose an early epoch by luck.
        "train.keep": "last" if utterances < SMALL_BELOW else "best",
    }
    if asked.distil.teacher:
        chosen |= {"train.epochs": 2 * chosen["train.epochs"], "train.swapped_copies": 5}
    if asked.model.start_from:
        stored = flatten(
            saved_model.read_description(find_model(asked.model.start_from))["settings"]
        )
        chosen |= {key: stored[key] for key in _INHERITED}
    if "train.learning_rate" not in given:
        chosen |= _rates(make_settings(chosen | given).model, "model.encoder" in given)
    chosen = {key: value for key, value in chosen.items() if key not in given}
    if chosen:
        listed = ", ".join(f"{key}={value}" for key, value in chosen.items())
        logger.info("Chosen for %d utterances: %s.", utterances, listed)
    return make_settings(chosen | given)


def _rates(model: ModelSettings, names_encoder: bool) -> dict[str, float]:
    if model.system != "bert":
        return {"train.learning_rate": 2e-3, "train.head_rate_factor": 1}
    if model.start_from:
        width = saved_model.read_spec(find_model(model.start_from)).network.architecture.hidden_size
    else:
        width = find_encoder(model.encoder).architecture.hidden_size if names_encoder else 384
    if width > 512:
        return {"train.learning_rate": 5e-5 if width < 1024 else 2e-5, "train.head_rate_factor": 40}
    return {"train.learning_rate": 2e-4}
