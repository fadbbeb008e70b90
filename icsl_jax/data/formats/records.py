"""The one reader of records, be they JSON, a sheet's rows, or what a program holds in memory.

Our own are left to `own_records`. For any other, `layout` first goes through the source to find
which key holds each field.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import Any

from icsl_jax.data.formats import (
    extra,
    fields,
    intents,
    layout,
    literals,
    markup,
    massive,
    own_records,
    plausibility,
    spans,
    top,
    word_rows,
)
from icsl_jax.data.formats.columns import ADVICE, Columns
from icsl_jax.data.formats.document import Document, NotDataError, Row, RowSource
from icsl_jax.data.formats.layout import Record, RecordLayout
from icsl_jax.data.formats.trees import as_object, as_text, get_text, quoted
from icsl_jax.data.record import NO_INTENT, Utterance
from icsl_jax.errors import UserError, list_names

_CONFIDENCES = ("confidence", "in_scope_confidence")
_MAY_BE_UNREACHED = (
    "a line with no span is learnt as having none. If nobody has labelled it yet, export only "
    "the approved lines from doccano"
)
_OF_PRODIGY = {"_task_hash", "accept", "spans"}


def read(rows: RowSource, file: str, into: Document) -> None:
    """Add the utterances of JSON's values, or of a program's."""
    into.ignore_keys(Reader(rows, file, into).read(), ())


def stream(rows: Iterator[Row], file: str, into: Document) -> Iterator[Utterance]:
    """The utterances as the rows come, laid out as the first ones are."""
    head = list(islice(rows, layout.SAMPLE))
    return Reader(lambda: head, file, into).utterances(chain(head, rows))


def _as_records(rows: Iterable[Row], into: Document) -> Iterator[Row]:
    for row in rows:
        content = row.content
        if isinstance(content, dict) and content and all(v != v for v in content.values()):
            continue  # A blank row, all NaN.
        try:
            record: Record | ValueError = _as_record(content, into.columns)
        except ValueError as error:
            record = error
        names = row.names or (extra.spellings(content) if isinstance(content, dict) else {})
        yield row._replace(content=record, names=names)


def _as_record(content: Any, columns: Columns) -> Record:
    if isinstance(content, ValueError):
        raise content
    match content:
        case dict():
            pass
        case [text, dict(labels)] if "text" not in labels and "name" not in labels:
            content = {"text": text, **labels}  # As spaCy's training data is.
        case [*cells] if any(isinstance(title, int) for title in columns.named.values()):
            content = {str(position): cell for position, cell in enumerate(cells, 1)}
        case [str(text), intent]:
            content = {"text": text, "intent": intent}
    record = as_object(content, "a record")
    for key in [key for key, v in record.items() if v != v]:  # Only NaN differs from itself.
        record[key] = None
        # An empty cell says nothing, whereas `"slots": null` says that the text is as typed.
        if key == "slots":
            del record[key]
    return record


class Reader:
    def __init__(
        self, rows: RowSource, file: str, into: Document, named: Mapping[str, str] | None = None
    ) -> None:
        """A sheet gives the keys that `--columns` has `named`, since its header settles them."""
        self._source, self._file, self._into = rows, file, into
        self._named_by_header, self._is_sheet = named, named is not None
        self._half_marked: ValueError | None = None
        """What is wrong with the latest text, if it is meant as markup."""
        self._is_exact = True
        """All that was read so far were our own records, which need no layout."""

    def _rows(self) -> Iterator[Row]:
        return _as_records(self._source(), self._into)

    def _records(self) -> Iterator[Record]:
        return (row.content for row in self._rows() if isinstance(row.content, dict))

    @cached_property
    def layout(self) -> RecordLayout:
        widths = (len(row.content) for row in self._source() if isinstance(row.content, dict))
        sample = layout.Sample(self._records, next(widths, None) if self._is_sheet else None)
        keys, named = list(sample.keys), self._named_by_header
        found = layout.find(sample, self._named(keys) if named is None else named)
        is_task = "data" in keys and any(isinstance(v, dict) for v in sample.values("data"))
        if is_task and {"annotations", "completions"} & {*keys} and "text" not in keys:
            raise NotDataError(
                self._file,
                "is Label Studio's full JSON, which is not read",
                "Export the project as JSON-MIN. If its text and its choices have other names "
                "there, give them as --columns text=NAME,intent=NAME.",
            )
        if sample.head and not (found and self._is_data(found)):
            advice = f"Their keys are {', '.join(keys)[:200] or 'none'}. Name them with {ADVICE}."
            raise NotDataError(self._file, 'has records with no "text"', advice)
        if found and self._into.wants_labels:
            self._check_not_one_hot(found)
        return found or RecordLayout(sample)

    @cached_property
    def _are_ids(self) -> bool:
        return intents.are_ids(self.layout.intent_values)

    @cached_property
    def _confidences(self) -> list[str]:
        """Another tool's "confidence" can be a word, or a percentage."""
        keys = (key for key in _CONFIDENCES if key in self.layout.sample.keys)
        return [key for key in keys if _has_probabilities(key, self._records())]

    @cached_property
    def _misfits(self) -> list[int]:
        text, keys = self.layout.text, self.layout.spans
        pairs = ((r.get(text), r.get(key)) for r in self._records() for key in keys)
        return spans.misfits_by_counting(pairs)

    @cached_property
    def _used(self) -> set[str | None]:
        """The keys that are no other fields. It grows as records are read."""
        found = self.layout
        used = {"out_of_scope", "ranking", found.text, found.split, found.tags, found.tree}
        return used.union(found.spans, found.sentence, found.intents[:1], self._confidences)

    @cached_property
    def _share_a_line(self) -> bool:
        """JSON can have all of its records on one line."""
        return any(row.line == after.line for row, after in pairwise(self._source()))

    def _named(self, keys: list[str]) -> dict[str, str]:
        columns = self._into.columns
        named = {field: keys[index] for field, index in columns.among(keys).items()}
        if isinstance(columns.named.get("text"), int) and "text" in set(keys) - {named.get("text")}:
            return {}  # Our own records can lie beside a sheet whose positions were given.
        columns.found |= named.keys()
        return named

    def _is_data(self, found: RecordLayout) -> bool:
        """A log has a "message" too, and a project's other JSON a "query"."""
        is_sure = self._is_sheet or found.text == "text" or "text" in self._into.columns.found
        may_be_stray = self._into.is_folder or found.text == "message"
        return is_sure or found.has_labels or not may_be_stray

    def read(self) -> list[str]:
        """Add the utterances to the document, and give the keys that are not used."""
        into, doubts = self._into, {}
        utterances: list[Utterance] = []
        for utterance in self.utterances(self._source()):
            if self._half_marked:
                doubts[len(utterances)] = self._half_marked
            utterances.append(utterance)
        if utterances and self._is_exact:
            into.is_exact = True
            into.exact_intents.update(u.intent for u in utterances if u.intent)
            into.utterances += utterances
            return []
        found = self.layout
        has_markup = not (found.tags or found.spans or found.tree) and any(
            u.slots for u in utterances
        )
        # Brackets in a few texts are only brackets, unless other texts are marked.
        if into.wants_labels and (has_markup or 10 * len(doubts) > len(utterances)):
            for index, error in doubts.items():
                into.reject_at(self._file, utterances[index].line, error)
            utterances = [u for index, u in enumerate(utterances) if index not in doubts]
        has_intents = any(u.intent for u in utterances)
        for index, u in enumerate(utterances if has_markup or found.omits_empty_spans else ()):
            # A line that lacks its intent too is one that nobody has reached.
            if u.slots is None and (has_markup or u.intent is not None or not has_intents):
                utterances[index] = replace(u, slots=())
        if "comments" in found.sample.keys and found.spans and not has_intents:
            for u in (u for u in utterances if u.slots == ()):
                into.warn(_MAY_BE_UNREACHED, u.place)
        if into.wants_labels:
            plausibility.check_one_example_each(utterances, found.text)
        if found.spans and "slots" not in found.spans:
            plausibility.check_offsets(utterances)
        into.utterances += utterances
        if not found.has_labels and len(found.flags) > 1:
            into.ignore([f"the one-hot labels {list_names(found.flags, 5)}"])
            self._used.update(found.flags)
        return [key for key in found.sample.keys if key not in self._used]

    def _check_not_one_hot(self, found: RecordLayout) -> None:
        if intents.are_one_hot(values := found.intent_values):
            key = found.intents[0]
            line = next(
                r.line for r in self._rows() if isinstance(r.content, dict) and key in r.content
            )
            raise UserError(
                f'{self._file}:{line}: the labels under "{key}" are one-hot, as in '
                f"{quoted(values[0])}, and name no intents. Put the intents' names in their place."
            )

    def utterances(self, rows: Iterable[Row]) -> Iterator[Utterance]:
        into = self._into
        rows = _as_records(rows, into)
        if (first := next(rows, None)) is None:
            return
        rows = chain([first], rows)
        is_ours = own_records.utterance(first, self._file, Document(into.columns))
        if not is_ours and self.layout.sentence:
            rows = word_rows.joined(rows, self.layout, self._is_sheet)
        for number, row in enumerate(rows, 1):
            into.place, self._half_marked = f"{self._file}:{row.line}", None
            try:
                if isinstance(row.content, ValueError):
                    raise row.content
                if not (utterance := own_records.utterance(row, self._file, into)):
                    if self._is_passed_over(row):
                        continue
                    utterance, self._is_exact = self._utterance(row), False
            except ValueError as error:
                part = f"record {number}: " if self._share_a_line else ""
                into.reject_at(self._file, row.line, error, part)
            else:
                yield utterance

    def _is_passed_over(self, row: Row) -> bool:
        answer = row.content.get("answer") if self._into.wants_labels else None
        if answer not in ("reject", "ignore") or _OF_PRODIGY.isdisjoint(self.layout.sample.keys):
            return False
        if answer == "reject":
            raise ValueError('its annotator chose "reject" in Prodigy. Remove it')
        self._into.warn("a line that was ignored in Prodigy is left out")
        return True

    def _utterance(self, row: Row) -> Utterance:
        record, found = row.content, self.layout
        intent = self._intent(record)
        if found.is_marked:
            labelled = massive.utterance(self._text(record), intent, record, self._into)
            self._used.update(massive.PLAIN_TEXTS)
        elif found.tree and record.get(found.tree):
            given = None if found.tree == found.text else self._text(record)
            tree = as_text(record[found.tree], found.tree)
            text, root, slots = top.parse(tree, given, record.values(), self._into)
            labelled = Utterance(text, intent or fields.clean_intent(root), slots)
        else:
            labelled = self._with_slots(record, intent, row.line)
        if found.lists_unreached and record.get(found.intents[0]) in ([], {}, "[]", "{}"):
            labelled = replace(labelled, intent=None, slots=labelled.slots or None)
        confidences = {key: _number(record.get(key)) for key in self._confidences}
        if isinstance(reply := record.get("intent"), dict) and _has_probabilities(
            "confidence", [reply]
        ):
            confidences["confidence"] = reply.get("confidence")
        split = fields.clean_split(get_text(record, found.split)) if found.split else None
        return Utterance(
            labelled.text,
            labelled.intent,
            labelled.slots,
            labelled.words,
            confidences.get("confidence"),
            self._file,
            row.line,
            split or row.split,
            _out_of_scope(record.get("out_of_scope")),
            in_scope_confidence=confidences.get("in_scope_confidence"),
            extra=extra.kept(self._other_fields(row), self._into),
        )

    def _other_fields(self, row: Row) -> Iterator[tuple[str, Any]]:
        for key, value in row.content.items():
            if key in self._used:
                continue
            if not self._is_sheet:
                yield row.names.get(key, key), value
            elif row.names[key]:
                yield row.names[key], literals.parse_or_keep(value)

    def _text(self, record: Record) -> str:
        key = self.layout.text if self.layout.text in record else "text"
        if key in record and record[key] is None:
            raise ValueError("the row has no text. Give it one, or delete the row")
        return get_text(record, key, required=True)

    def _intent(self, record: Record) -> str | None:
        key = next((key for key in self.layout.intents if key in record), None)
        if key is None:
            return NO_INTENT if self.layout.omits_empty_intents else None
        self._used.add(key)
        try:
            intent = intents.name(literals.parse(record[key]), key, self._are_ids)
        except ValueError:
            if self._into.wants_labels:
                raise
            return None
        if intent and "entities" in record:
            intent = intents.retrieved(intent, record)
            self._into.rasa_intents.add(intent)
        return intent

    def _with_slots(self, record: Record, intent: str | None, line: int) -> Utterance:
        found, into = self.layout, self._into
        listed = record.get(found.text)
        listed = literals.parse(listed) if found.has_word_lists else listed
        text = None if isinstance(listed, list) else self._text(record)
        key = next((key for key in found.spans if record.get(key) is not None), None)
        tags = literals.parse(record.get(found.tags)) if found.tags and not key else None
        if text is not None and not tags:
            unmarked = Utterance(text, intent, None, self._words(record, text))
            is_as_typed = key or unmarked.words or ("slots" in found.spans and "slots" in record)
            if not is_as_typed:
                return self._without_markup(unmarked)
        else:
            tags = _strings(tags, found.tags or "") if tags else None
            if text is not None:
                listed = self._words_beside(record) or fields.split_words(text, len(tags or ()))
            elif not tags and found.text not in ("words", "tokens"):
                raise ValueError(
                    f'"{found.text}" is a list, and has no tags. Give each text a record of its '
                    'own, or put words under "tokens"'
                )
            words, tags = _strings(listed, found.text), tags if into.wants_labels else None
            unmarked = fields.from_words(words, tags, intent, self._file, line, into, text)
        if not (key and into.wants_labels):
            return unmarked
        if text is None and key != "slots":
            raise ValueError(f'"{key}" could count words or characters. Give the words tags')
        given = literals.parse(record[key])
        slots = spans.read(given, key, unmarked.text, into, lambda: self._misfits)
        return replace(unmarked, slots=slots)

    def _without_markup(self, utterance: Utterance) -> Utterance:
        # A prediction's offsets must point into the request as it was sent.
        is_request = not (self._into.wants_labels or self._is_sheet or self.layout.has_labels)
        if is_request or "]" not in utterance.text:
            return utterance
        try:
            text, slots = markup.parse_either(utterance.text, self._into)
        except ValueError as error:
            self._half_marked = error
            return utterance
        return Utterance(text, utterance.intent, slots or None)

    def _words_beside(self, record: Record) -> list[Any] | None:
        """The list that a text's tags belong to."""
        for key in ("words", "tokens"):
            words = literals.parse(record.get(key)) if key != self.layout.text else None
            if words and isinstance(words, list) and not isinstance(words[0], dict):
                self._used.add(key)
                return words
        return None

    def _words(self, record: Record, text: str) -> tuple[str, ...] | None:
        words = literals.parse(record.get("words")) if self.layout.text != "words" else None
        if not isinstance(words, list):
            self._used.update(["words"] if words is None else [])
            return None
        self._used.add("words")
        return fields.checked_words(text, words)


def _strings(value: Any, key: str) -> list[str]:
    if not isinstance(value, list):
        return fields.split_tags(as_text(value, key))
    return [as_text(item, key).strip() for item in value]


def _number(value: Any) -> Any:
    """A sheet has it as text."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _has_probabilities(key: str, records: Iterable[Record]) -> bool:
    values = (_number(record[key]) for record in records if record.get(key) is not None)
    return all(type(value) in (int, float) and 0 <= value <= 1 for value in values)


def _out_of_scope(value: Any) -> bool | None:
    if isinstance(value, str) and value.lower() in ("yes", "no"):
        return value.lower() == "yes"
    if value is not None and not intents.is_flag(value):
        raise ValueError(f'"out_of_scope" must be true or false, not {quoted(value)}')
    return None if value is None else intents.is_true(value)
