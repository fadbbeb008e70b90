"""A record's slots, as we and as other tools spell them: by offsets, or by their values alone."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any

from icsl_jax.data.formats import literals, markup
from icsl_jax.data.formats.document import Document, SlotError
from icsl_jax.data.formats.fields import in_order, make_slot
from icsl_jax.data.formats.trees import (
    as_object,
    as_text,
    get_confidence,
    get_offset,
    get_text,
    quoted,
)
from icsl_jax.data.punctuation import trim_invisible
from icsl_jax.data.record import Slot, plain
from icsl_jax.data.words import is_inside_word

Span = dict[str, Any]
MOST_VALUES = 100
"""In one record, of slots that each take a search of the text, or of the other slots."""
_FARTHEST_SHIFT = 100
_COUNTED_OTHERWISE = re.compile("[\U00010000-\U0010ffff]|\r\n")
_COUNTINGS = ((1, 1), (2, 1), (2, 0))
"""The widths of an emoji and of a CR: in code points, and in tools that run in a browser."""
_EITHER_COUNTING = (
    "nothing shows whether the offsets count an emoji once or twice, or a CRLF twice or once. "
    'Check the slots with `icsl convert`, or give each span its "text"'
)
_OTHER_NAMES = {
    "start": ("start_offset", "start_char", "start_index", "startindex", "start_idx", "begin"),
    "end": ("end_offset", "end_char", "end_index", "endindex", "end_idx", "exclusive_end"),
    "label": ("labels", "type", "entity_type", "entity_group", "slot", "slot_name", "tag"),
}
_DETAILS = {"canonical", "role", "group", "confidence", "opens_inside"}
_KEYS = {"start", "end", "label", "value", "text", *_DETAILS}
_LISTS = {
    "nnt": ("start", "end", "label"),
    "tnn": ("label", "start", "end"),
    "nntt": ("start", "end", "label", "text"),
    "nnnt": ("id", "start", "end", "label"),
}
"""The keys of a span's items, by which of them are numbers and which are text."""
_UNTRAINED = (
    *("DucklingEntityExtractor", "DucklingHTTPExtractor"),
    *("SpacyEntityExtractor", "RegexEntityExtractor"),
)


def are_listed(value: Any) -> bool:
    """Whether this is a list of spans, and not one of intents, tags or anything else."""
    if not (value and isinstance(value, list) and isinstance(value[0], list | dict)):
        return False
    span = _span(value[0]) if isinstance(value[0], dict) else _from_list(value[0])
    return bool(span.keys() & {"label", "entity"} and span.keys() & {"start", "value", "text"})


def unwrapped(value: Any) -> Any:
    """spaCy's annotations can lie whole in a cell."""
    return value["entities"] if isinstance(value, dict) and list(value) == ["entities"] else value


def are_by_name(value: Any) -> bool:
    return isinstance(unwrapped(value), dict) and not isinstance(value.get("start"), list)


def are_nlupp(value: Any) -> bool:
    by_name = value.values() if isinstance(value, dict) else ()
    return any(isinstance(each, dict) and "span" in each for each in by_name)


def read(
    value: Any, key: str, text: str, into: Document, in_file: Callable[[], list[int]]
) -> tuple[Slot, ...]:
    """`in_file` gives `misfits_by_counting` for all the records of its source."""
    try:
        spans = [_span(item) for item in _items(unwrapped(value), key)]
        if spans and all("start" not in s and s.keys() & {"value", "text"} for s in spans):
            return by_value(text, [(_label(span), _value(span)) for span in spans])
        if any("entity" in span and "label" not in span for span in spans):
            return rasa_entities(text, spans, into)
        if key != "slots" and _COUNTED_OTHERWISE.search(text):
            ways = zip(in_file(), _countings(spans, text), strict=True)
            fits = [((_misfits(each, text), misfits), each) for misfits, each in ways]
            best, found = min(fits, key=lambda fit: fit[0])
            if any(fit == best and each != found for fit, each in fits):
                into.warn(_EITHER_COUNTING)
            # A span that fits no count is refused with the offsets that were typed.
            spans = spans if any(-1 in (s["start"], s["end"]) for s in found) else found
        slots = list(dict.fromkeys(slot(text, span, into) for span in spans))
        return without_overlap(text, slots, into) if are_nlupp(value) else in_order(slots)
    except ValueError as error:
        raise SlotError(*error.args) from None


def without_overlap(text: str, slots: list[Slot], into: Document) -> tuple[Slot, ...]:
    """PolyAI marks each type apart, so the time `9:45 tonight` may hold the date `tonight`."""
    if len(slots) > MOST_VALUES:
        raise ValueError(f"it has over {MOST_VALUES} spans, which is the limit")
    kept: list[Slot] = []
    for each in sorted(slots, key=lambda each: each.end - each.start):
        start, end = each.start, each.end
        for other in kept:
            if start < other.end and other.start < end:
                sides = (start, other.start), (other.end, end)
                start, end = trim_invisible(text, *max(sides, key=lambda side: side[1] - side[0]))
        if start < end:
            kept.append(replace(each, start=start, end=end, value=text[start:end]))
    if set(kept) != set(slots):
        into.warn("spans overlap, so the longer keeps only what the shorter leaves")
    return in_order(kept)


def _items(value: Any, key: str) -> Iterator[Any]:
    if isinstance(value, list):
        yield from value
    elif are_by_name(value):
        for label, given in value.items():
            yield from _named(label, given)
    elif isinstance(value, dict):  # A `Dataset` can hold a list of dicts as a dict of lists.
        if not all(isinstance(v, list) and len(v) == len(value["start"]) for v in value.values()):
            raise ValueError(f'the lists in "{key}" differ in length. Give each an item for a slot')
        yield from (dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True))
    else:
        raise ValueError(f'"{key}" must be a list of spans, not {quoted(value)}')


def _named(label: str, given: Any) -> Iterator[Span]:
    """SMP2019 gives a slot's value under its name, NLU++ a span, and CLUENER values and offsets."""
    for each in given if isinstance(given, list) else [given]:
        if not isinstance(each, dict):
            yield from [] if each in (None, "") else [{"label": label, "value": each}]
        elif each.keys() & {"text", "value", "start", "span"}:
            yield each | {"label": label}
        else:
            for value, places in each.items():
                for place in places if isinstance(places, list) else [places]:
                    start = get_offset(_span({"span": place}), "start")
                    yield {"label": label, "start": start, "end": start + len(value), "text": value}


def _span(item: Any) -> Span:
    """Under our own keys."""
    if isinstance(item, list) and (listed := _from_list(item)):
        return listed
    if not isinstance(item, dict):
        raise ValueError(
            f'a slot must be a JSON object with "start", "end" and "label", not {quoted(item)}'
        )
    span = {key: value for key, value in as_object(item, "a slot").items() if value is not None}
    if "start" not in span and isinstance(pair := span.get("span"), list) and len(pair) == 2:
        span["start"], span["end"] = span.pop("span")
    for key, others in _OTHER_NAMES.items():
        if key not in span and (other := next(filter(span.__contains__, others), None)):
            span[key] = span.pop(other)
    if "body" in span and "label" not in span:  # Wit's, whose role repeats its name if it has none.
        label, _, role = _label(span).partition(":")
        span = {k: v for k, v in span.items() if k not in ("entity", "name") and v != []}
        role = span.pop("role", role)
        span |= {"label": label, "text": span.pop("body")}
        span |= {} if role == label.removeprefix("wit$") else {"role": role}
    if "label" in span and "entity" in span and "value" not in span and "text" not in span:
        span["text"] = span.pop("entity")
    return span


def _from_list(item: list[Any]) -> Span:
    """`[start, end, label]`, which may have an id before it or the value after it."""
    kinds = "".join("n" if re.fullmatch(r"-?\d+(\.0)?", str(each)) else "t" for each in item[:5])
    if kinds == "nnn" and not set(map(str, item)) <= {"0", "1"}:
        kinds = "nnt"  # The label is an id, and this is no one-hot vector.
    keys = _LISTS.get(kinds, ())
    return {key: each for key, each in zip(keys, item, strict=False) if key != "id"}


def misfits_by_counting(records: Iterable[tuple[Any, Any]]) -> list[int]:
    """For these texts and their spans. Few spans show a wrong count in Chinese, so all decide."""
    totals = [0] * len(_COUNTINGS)
    for text, value in records:
        if isinstance(text, str) and _COUNTED_OTHERWISE.search(text):
            with suppress(ValueError):  # It is reported when its line is read.
                spans = [_span(item) for item in _items(unwrapped(literals.parse(value)), "")]
                for way, each in enumerate(_countings(spans, text)):
                    totals[way] += _misfits(each, text, blanks=" \t\n")
    return totals


def _countings(spans: Sequence[Span], text: str) -> Iterator[list[Span]]:
    for emoji, cr in _COUNTINGS:
        widths = (cr if each == "\r" else emoji if each > "\uffff" else 1 for each in text)
        offsets = {unit: offset for offset, unit in enumerate(accumulate(widths, initial=0))}
        yield [
            span | {key: offsets.get(get_offset(span, key), -1) for key in ("start", "end")}
            for span in spans
        ]


def _misfits(spans: Sequence[Span], text: str, blanks: str = "") -> int:
    count = 0
    for span in spans:
        start, end = get_offset(span, "start"), get_offset(span, "end")
        value = text[start:end] if 0 <= start < end <= len(text) else ""
        is_cut = value != value.strip(blanks) or _cuts_word(text, start, end)
        count += not value or (_value(span) != value if _value(span) else is_cut)
    return count


def _label(span: Span) -> str:
    if (label := span.get("label", span.get("entity", span.get("name")))) is None:
        return get_text(span, "label", required=True)
    if isinstance(label, list) and len(label) > 1:
        raise ValueError(f"a slot has the labels {quoted(label)}. Keep one")
    return as_text(label[0] if label and isinstance(label, list) else label, "label")


def _value(span: Span) -> Any:
    """Beside "text", a "value" is what that stands for."""
    return get_text(span, "text" if "text" in span else "value")


def slot(text: str, span: Span, into: Document) -> Slot:
    if not span.keys() <= (used := _KEYS - {"value"} if "text" in span else _KEYS):
        into.ignore_keys(span, used, "slot key")
    start, end = get_offset(span, "start"), get_offset(span, "end")
    details: dict[str, Any] = {}
    if not _DETAILS.isdisjoint(span):
        details = {key: get_text(span, key) or None for key in ("role", "group", "canonical")}
        details.update(confidence=get_confidence(span), opens_inside=bool(span.get("opens_inside")))
    found = make_slot(text, start, end, _label(span), **details)
    if (value := _value(span)) not in (None, text[start:end], found.value):
        raise ValueError(
            f"the slot's value is {value!r}, but the text from {start} to {end} is "
            f"{text[start:end]!r}. Mend the offsets, which count code points, or the value"
        )
    return found


def squeezed(text: str) -> tuple[str, list[int]]:
    """In lower case and without white space, and the offset of each character that is left."""
    offsets = [offset for offset, character in enumerate(text) if not character.isspace()]
    return "".join(text[offset].lower()[0] for offset in offsets), offsets


def by_value(text: str, values: Sequence[tuple[str, str]]) -> tuple[Slot, ...]:
    """The slots of these labels and values. Each must have just one place, apart from spacing."""
    if len(values) > MOST_VALUES:
        raise SlotError(f"over {MOST_VALUES} slots have no offsets, which is the limit")
    (letters, offsets), slots = squeezed(text), []
    free = letters
    # The longest go first, since "York" may also lie in "New York".
    for (label, value), count in sorted(Counter(values).items(), key=lambda v: -len(v[0][1])):
        wanted = squeezed(value)[0]
        found = [m.span() for m in re.finditer(re.escape(wanted), free)] if wanted else []
        places = {(first, last): (offsets[first], offsets[last - 1] + 1) for first, last in found}
        found = [each for each in found if not _cuts_word(text, *places[each])] or found
        if len(found) < count <= letters.count(wanted) > free.count(wanted):
            raise SlotError(
                f"the {label} {value[:60]!r} lies inside another slot of {text[:60]!r}, in whole "
                "or in part. Slots cannot overlap, so keep one, or shorten the other"
            )
        if len(found) != count:
            raise SlotError(
                f"the {label} {value[:60]!r} is in {text[:60]!r} "
                f"{f'{len(found)} times' if found else 'nowhere'}. Mend it, or give it as a span "
                'with "start", "end" and "label"'
            )
        for first, last in found:
            free = free[:first] + " " * (last - first) + free[last:]
            slots.append(make_slot(text, *places[first, last], label))
    return in_order(slots)


def rasa_entities(text: str, items: Sequence[Any], into: Document) -> tuple[Slot, ...]:
    """Those of Rasa's training data, or of its replies, which name their "extractor"."""
    own: list[tuple[int, int, Span]] = []
    untrained: list[tuple[int, int, Span]] = []
    for entity in (as_object(item, "an entity") for item in items):
        start, end = get_offset(entity, "start"), get_offset(entity, "end")
        if not entity.get("extractor"):
            start, end = _mended(text, start, end, entity, into)
        elif not isinstance(entity.get("value"), str):
            entity["value"] = None
        (untrained if entity.get("extractor") in _UNTRAINED else own).append((start, end, entity))
    # Duckling also finds the number in what the trained model calls an amount.
    taken = bytearray(len(text))
    for start, end, _ in own:
        taken[start:end] = b"\1" * len(taken[start:end])
    for start, end, entity in sorted(untrained, key=lambda each: each[0] - each[1]):
        if 1 in taken[start:end]:
            into.ignore(["entities from Duckling, spaCy or a regex that overlap others"])
        else:
            taken[start:end] = b"\1" * len(taken[start:end])
            own.append((start, end, entity))
    return markup.entity_slots(text, own, into)


def _mended(text: str, start: int, end: int, entity: Span, into: Document) -> tuple[int, int]:
    """A value that differs from its span is what the span stands for, or shows wrong offsets."""
    value = (get_text(entity, "value") or "").strip()
    if not value or not 0 <= start < end <= len(text) or plain(value) == plain(text[start:end]):
        return start, end
    near = re.compile(re.escape(value), re.IGNORECASE).finditer(
        text, max(start - _FARTHEST_SHIFT, 0), end + _FARTHEST_SHIFT
    )
    whole = (m.span() for m in near if not _cuts_word(text, *m.span()))
    found = min(whole, key=lambda span: abs(span[0] - start), default=None)
    is_shifted = found and len(value) == end - start and abs(found[0] - start) < len(value)
    if found and (is_shifted or _cuts_word(text, start, end)):
        into.warn("an entity's offsets miss its value, and are moved onto it")
        return found
    if is_inside_word(text, start):
        raise SlotError(
            f"the entity {text[start:end][:60]!r} starts inside a word, and is not its value "
            f"{value[:60]!r}. Mend its offsets, or leave the value out"
        )
    return start, end


def _cuts_word(text: str, start: int, end: int) -> bool:
    return is_inside_word(text, start) or is_inside_word(text, end)
