"""Replies in the shape of Rasa's HTTP API: to a prediction, a button's payload and an error."""

import json
import re
from collections import defaultdict
from typing import Any

from pydantic_core import from_json

from icsl_jax import __version__
from icsl_jax.data.labels import Labels
from icsl_jax.data.record import NO_INTENT, Slot, Utterance, means_out_of_scope, split_intents
from icsl_jax.data.words import split_words
from icsl_jax.model.spec import ModelSpec

ROUTE = "/model/parse"
RANKED = 10
FALLBACK = "nlu_fallback"
"""What Rasa puts first when it is not sure enough of any intent."""
Confidences = dict[str, float]
"""By each intent's whole name as Rasa spells it, with the likeliest first."""
_REASONS = {401: "NotAuthenticated", 403: "NotAuthorized", 503: "ServiceUnavailable"}
_PAYLOAD = re.compile(r"/([^@{]+)(?:@([0-9.]+))?(\{.+\})?")


def top_k(labels: Labels) -> int:
    """How many intents `parse_result` needs ranked. A retrieval intent sums all of its own."""
    return len(labels.intents) if any("/" in name for name in labels.intents) else RANKED


def parse_result(prediction: Utterance, spec: ModelSpec) -> dict[str, Any]:
    confidences = _confidences(prediction, spec.labels)
    ranking = _intent_ranking(confidences, spec.labels)
    falls_back = prediction.out_of_scope or prediction.intent == NO_INTENT
    if ranking and falls_back and not means_out_of_scope(ranking[0]["name"]):
        ranking.insert(0, {"name": FALLBACK, "confidence": _rounded(spec.calibration.threshold)})
    intent: dict[str, Any] = dict(ranking[0]) if ranking else {"name": None, "confidence": 0.0}
    result = {
        "text": prediction.text,
        "intent": intent,
        "entities": [_entity(slot) for slot in prediction.slots or ()],
        "text_tokens": split_words(prediction, spec.aligner.splitting),
        "intent_ranking": ranking,
    }
    if retrieved := _by_retrieval_intent(confidences):
        result["response_selector"] = _response_selector(retrieved)
        if intent["name"] in retrieved:
            intent["full_retrieval_intent_name"] = next(iter(retrieved[intent["name"]]))
    return result


def _confidences(prediction: Utterance, labels: Labels) -> Confidences:
    def spelt(intent: str) -> str:
        intents = split_intents(intent)
        # Under `multi` a set comes likeliest first, and a bot needs one name for it.
        return "+".join(sorted(intents) if labels.is_multi else intents)

    if prediction.intent is None:
        return {}
    # Under `multi` only single intents are ranked, so the chosen set may not be among them.
    confidences = {}
    if prediction.intent != NO_INTENT:
        confidences[spelt(prediction.intent)] = prediction.confidence or 0.0
    for intent, confidence in prediction.ranking or ():
        confidences.setdefault(spelt(intent), confidence)
    return confidences


def _retrieval_intent(name: str) -> str | None:
    """`faq`, of `faq/name`."""
    parts = name.split("/")
    return parts[0] if len(parts) == 2 and all(parts) else None


def _intent_ranking(confidences: Confidences, labels: Labels) -> list[dict[str, Any]]:
    totals: Confidences = defaultdict(float)
    for name, confidence in confidences.items():
        totals[_retrieval_intent(name) or name] += confidence
    # The intents of `multi` are no rivals, so the chosen set stays first.
    ranked = list((totals if labels.is_multi else _likeliest_first(totals)).items())
    return [{"name": name, "confidence": _rounded(total)} for name, total in ranked[:RANKED]]


def _by_retrieval_intent(confidences: Confidences) -> dict[str, Confidences]:
    retrieved: dict[str, Confidences] = {}
    for name, confidence in confidences.items():
        if retrieval_intent := _retrieval_intent(name):
            retrieved.setdefault(retrieval_intent, {})[name] = confidence
    return retrieved


def _response_selector(retrieved: dict[str, Confidences]) -> dict[str, Any]:
    """As from a selector for each retrieval intent, and the `default` one for them all."""
    every = {name: value for each in retrieved.values() for name, value in each.items()}
    return {
        "all_retrieval_intents": sorted(retrieved),
        "default": _selection(_likeliest_first(every)),
        **{name: _selection(confidences) for name, confidences in retrieved.items()},
    }


def _selection(confidences: Confidences) -> dict[str, Any]:
    total, best = sum(confidences.values()) or 1, next(iter(confidences))
    ranking = [
        {"intent_response_key": name, "confidence": _rounded(confidence / total)}
        for name, confidence in list(confidences.items())[:RANKED]
    ]
    # The bot looks `utter_action` up in its domain. A selector with no texts gives the key as one.
    response = {**ranking[0], "responses": [{"text": best}], "utter_action": f"utter_{best}"}
    return {"response": response, "ranking": ranking}


def _likeliest_first(confidences: Confidences) -> Confidences:
    return dict(sorted(confidences.items(), key=lambda item: -item[1]))


def _rounded(confidence: float) -> float:
    return round(min(confidence, 1.0), 4)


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
    for key in ("role", "group"):
        if value := getattr(slot, key):
            entity |= {key: value, f"confidence_{key}": slot.confidence}
    if entity["value"] != slot.value:
        entity["processors"] = ["EntitySynonymMapper"]
    return entity


def parse_payload(text: str) -> dict[str, Any] | None:
    """The reply to a button's payload, such as `/inform@0.9{"city": "Oslo"}`, if the text is one.

    It bypasses the model. Rasa checks its names only against a domain. A Rasa server with an NLU
    model has none, and neither has this one, so an intent that only buttons send gets through.
    """
    text = text.strip()
    if not (match := _PAYLOAD.match(text)):
        return None
    name, confidence, entities = match.groups()
    intent = {"name": name.strip(), "confidence": _payload_confidence(confidence or "1")}
    start, end = match.span(3)
    source = {"start": start, "end": end, "extractor": "RegexMessageHandler"}
    return {
        "text": text,
        "intent": intent,
        "entities": [
            {"entity": entity, "value": value, **source}
            for entity, values in _payload_entities(entities or "{}").items()
            for value in (values if isinstance(values, list) else [values])
        ],
        "intent_ranking": [intent],
    }


def _payload_confidence(digits: str) -> float:
    try:
        return min(float(digits), 1.0)
    except ValueError:
        return 0.0


def _payload_entities(source: str) -> dict[str, Any]:
    """As in Rasa, bad JSON costs a payload its entities and not its intent."""
    try:
        entities: dict[str, Any] = from_json(source)
        json.dumps(entities, allow_nan=False)  # A reply cannot hold NaN or infinity.
    except ValueError:
        return {}
    return entities


def error(status: int, message: str) -> dict[str, Any]:
    failure = {"status": "failure", "reason": _REASONS.get(status, "BadRequest")}
    return {"version": __version__, **failure, "message": message, "code": status}
