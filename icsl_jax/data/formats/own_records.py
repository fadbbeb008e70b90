"""Records in exactly the shape that we write, which are taken as they stand.

A run's gold and predictions are read back to be scored, so nothing in them may be guessed at.
"""

from typing import Any

from icsl_jax.data.formats import extra, fields, intents, layout, spans
from icsl_jax.data.formats.columns import MARKED_TITLES, bare, usual
from icsl_jax.data.formats.document import Document, Row
from icsl_jax.data.formats.trees import get_confidence, get_text, get_typed
from icsl_jax.data.record import NO_INTENT, RECORD_KEYS, Utterance

_ALWAYS = {"text", "intent", "slots"}
_OF_A_SLOT = {"start", "end", "label"}


def utterance(row: Row, file: str, into: Document) -> Utterance | None:
    """None for any other record, and for a faulty one, whose fault the general reader names."""
    record = row.content
    if into.columns.named or not _has_our_shape(record):
        return None
    try:
        text, slots = get_text(record, "text"), record["slots"]
        has_none = record["intent"] == []
        intent = NO_INTENT if has_none else fields.clean_intent(get_text(record, "intent"))
        if slots is not None:
            slots = fields.in_order([spans.slot(text, span, into) for span in slots])
        if record.keys() == _ALWAYS:
            return Utterance(text, intent, slots, file=file, line=row.line, split=row.split)
        words = get_typed(record, "words", list, "a list")
        ranking = get_typed(record, "ranking", list, "a list")
        others = ((row.names.get(key, key), value) for key, value in record.items())
        return Utterance(
            text,
            intent,
            slots,
            None if words is None else fields.checked_words(text, words),
            get_confidence(record),
            file,
            row.line,
            fields.clean_split(get_text(record, "split")) or row.split,
            get_typed(record, "out_of_scope", bool, "true or false"),
            None if ranking is None else tuple(map(_ranked, ranking)),
            get_confidence(record, "in_scope_confidence"),
            extra.kept(others, into),
        )
    except ValueError:
        return None


def _has_our_shape(record: Any) -> bool:
    if not (isinstance(record, dict) and record.keys() >= _ALWAYS):
        return False
    intent, slots = record["intent"], record["slots"]
    has_spans = isinstance(slots, list) and all(
        isinstance(span, dict) and span.keys() >= _OF_A_SLOT for span in slots
    )
    has_name = intent in (None, []) or isinstance(intent, str)
    is_ours = isinstance(record["text"], str) and has_name and (has_spans or slots is None)
    return is_ours and (record.keys() <= RECORD_KEYS or not _has_labels_elsewhere(record))


def _has_labels_elsewhere(record: dict[str, Any]) -> bool:
    """Whether its other keys may give what ours lack, as another tool's would."""
    others = tuple(key for key in record if key not in RECORD_KEYS)
    titles = set(map(bare, others))
    if usual("split", others) or "_task_hash" in others or titles.intersection(MARKED_TITLES):
        return True
    if usual("intent", others) and intents.are_ids([record["intent"]]):
        return True
    return record["slots"] is None and bool(usual("tags", others) or titles & {*layout.SPAN_TITLES})


def _ranked(item: Any) -> tuple[str, float]:
    match item:
        case {"intent": str(), "confidence": float() | int() as confidence}:
            return get_text(item, "intent"), confidence
    raise ValueError("this is another tool's ranking")
