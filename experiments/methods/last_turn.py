"""The last turn of a dialogue as a second segment: "7" may answer "what time?" or "how many?".

The encoder reads it beside the utterance, and nothing tags it. A record gives it in a field, as
in {"text": "7", "last_turn": "For how many people?"}.
"""


def get_config():
    # A dotted name reaches into a field, as `context.requestedSlots` does in RESTAURANTS-8K.
    return {"field": "last_turn"}


def context(utterance, config):
    value = utterance.extra
    for name in config.method.field.split("."):
        value = value.get(name) or {}
    return value if isinstance(value, str) else " ".join(value)
