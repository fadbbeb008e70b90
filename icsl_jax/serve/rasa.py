"""Replies in the shape of Rasa's HTTP API."""

from typing import Any

from icsl_jax import __version__
from icsl_jax.data.record import Slot, Utterance, means_out_of_scope

ROUTE = "/model/parse"
RANKED = 10
FALLBACK = "nlu_fallback"
"""What Rasa puts first when it is not sure enough of any intent."""
_REASONS = {400: "BadRequest", 401: "NotAuthenticated", 503: "ServiceUnavailable"}


def parse_result(prediction: Utterance) -> dict[str, Any]:
    ranking = [{"name": name, "confidence": value} for name, value in prediction.ranking or ()]
    # Rasa joins several intents with a plus.
    name = "+".join(prediction.intents) or None
    intent: dict[str, Any] = {"name": name, "confidence": prediction.confidence or 0.0}
    if name and prediction.out_of_scope and not means_out_of_scope(name):
        intent = {"name": FALLBACK, "confidence": round(1 - (prediction.confidence or 0), 4)}
        ranking.insert(0, intent)
    return {
        "text": prediction.text,
        "intent": intent,
        "entities": [_entity(slot) for slot in prediction.slots or ()],
        "intent_ranking": ranking,
    }


def error(status: int, message: str) -> dict[str, Any]:
    reason = _REASONS.get(status, "BadRequest")
    return {
        "version": __version__,
        "status": "failure",
        "reason": reason,
        "message": message,
        "code": status,
    }


def _entity(slot: Slot) -> dict[str, Any]:
    entity = {
        "entity": slot.label,
        "start": slot.start,
        "end": slot.end,
        "value": slot.canonical or slot.value,
        "confidence": slot.confidence,
        # Rasa's specification names the key above, and its extractors write this one.
        "confidence_entity": slot.confidence,
        "extractor": "icsl_jax",
    }
    return entity | {key: value for key in ("role", "group") if (value := getattr(slot, key))}
