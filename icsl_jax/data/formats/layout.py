"""Which key of a source's records holds each field.

A title such as `label` can mean intents, tags or spans, so the values decide.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from statistics import multimode
from typing import Any

from icsl_jax.data.bio import OUTSIDE
from icsl_jax.data.formats import intents, literals, spans, top
from icsl_jax.data.formats.columns import MARKED_TITLES, bare, usual
from icsl_jax.data.formats.fields import SPLIT_NAMES, is_tag, means_outside, split_tags
from icsl_jax.data.formats.markup import has_marks

Record = dict[str, Any]
SAMPLE = 200
"""The values by which a key is judged."""
SPAN_TITLES = ("slot", "entitie", "ent", "span", "label", "annotation", "ner", "tag", "entity")
_WORD_TITLES = ("word", "token")
_NUMBER_TITLES = ("number", "num", "no", "nr", "id", "idx", "index")
_SENTENCE_TITLE = re.compile(
    r"(?=.)(sent(ence)?|utt(erance)?|doc(ument)?|seq(uence)?|example|query|line|text)? ?"
    rf"({'|'.join(_NUMBER_TITLES)})?"
)
_NOTE = re.compile(r"[\w\s,;./-]*")
"""Such as a count of slots, or their names."""
_EMPTY: tuple[Any, ...] = (None, [], {}, "[]", "{}")


class Sample:
    """For each key, the first records that have a value under it."""

    def __init__(self, records: Callable[[], Iterable[Record]], width: int | None) -> None:
        """A sheet has a `width`, and so is read only until each column has enough."""
        self.records = records
        self.head: list[Record] = []
        self.filled: dict[str, list[Record]] = {}
        full = 0
        for record in records():
            if full == width:
                break
            if len(self.head) < SAMPLE:
                self.head.append(record)
            for key, value in record.items():
                if len(found := self.filled.setdefault(key, [])) < SAMPLE and value not in _EMPTY:
                    found.append(record)
                    full += len(found) == SAMPLE
        self.keys = tuple(self.filled)
        self._values: dict[str, list[Any]] = {}
        self._lengths: dict[int, int] = {}

    def values(self, key: str) -> list[Any]:
        if key not in self._values:
            self._values[key] = [literals.parse_or_keep(r[key]) for r in self.filled[key]]
        return self._values[key]

    def word_count(self, record: Record, text: str) -> int:
        if id(record) not in self._lengths:
            self._lengths[id(record)] = len(_items(literals.parse_or_keep(record.get(text))))
        return self._lengths[id(record)]

    def usual(self, field: str) -> list[str]:
        return [self.keys[index] for index in usual(field, self.keys)]

    def titled(self, titles: Sequence[str]) -> list[str]:
        return [key for title in titles for key in self.keys if bare(key) == title]


@dataclass(frozen=True)
class RecordLayout:
    sample: Sample
    text: str = "text"
    has_word_lists: bool = False
    """The texts are lists of words, spelt in cells."""
    intents: Sequence[str] = ()
    """A record's intent is under the first of these that it has."""
    split: str | None = None
    tags: str | None = None
    spans: Sequence[str] = ()
    tree: str | None = None
    sentence: Sequence[str] = ()
    """Where each record is one word, the keys that tell one utterance from the next."""

    @property
    def is_marked(self) -> bool:
        return bare(self.text) in MARKED_TITLES

    @property
    def has_labels(self) -> bool:
        return bool(self.intents or self.tags or self.spans or self.tree or self.is_marked)

    @property
    def intent_values(self) -> list[Any]:
        return self.sample.values(self.intents[0]) if self.intents else []

    @property
    def flags(self) -> list[str]:
        """The keys that hold only 0 and 1."""
        filled = self.sample.filled.items()
        return [key for key, held in filled if held and all(intents.is_flag(r[key]) for r in held)]

    @property
    def omits_empty_spans(self) -> bool:
        """The tool that wrote them leaves the key out where a text has no slots."""
        return any(
            key not in ("slots", "entities")
            or _most([spans.are_by_name(value) for value in self.sample.values(key)])
            for key in self.spans
        )

    @cached_property
    def omits_empty_intents(self) -> bool:
        """NLU++ leaves the key out where a text has no intent."""
        has_its_keys = self.intents == ["intents"] and "slots" in self.spans
        return has_its_keys and any(map(spans.are_nlupp, self.sample.values("slots")))

    @cached_property
    def lists_unreached(self) -> bool:
        """doccano gives empty lists to a text that nobody has labelled yet."""
        key = self.intents[0] if self.intents else ""
        is_doccano = {"label": "id", "labels": "comments"}.get(key) in self.sample.keys
        # Data of sets can have such keys too, and there an empty list is the empty set.
        has_sets = any(isinstance(value, list) and value[1:] for value in self.intent_values)
        return is_doccano or key == "cats" or (key in ("label", "accept") and not has_sets)


def find(sample: Sample, named: Mapping[str, str]) -> RecordLayout | None:
    """`named` has the keys that the user chose. There is no layout without a text."""
    named = {field: key for field, key in named.items() if key in sample.filled}
    trees = [key for key in sample.keys if _most([top.is_tree(r[key]) for r in sample.filled[key]])]
    if named.get("intent") in trees:  # Its root is the intent.
        named["tags"] = named.pop("intent")
    word, tags, sentence = _word_rows(sample, named)
    text = word or named.get("text") or _text_key(sample)
    if trees and not text:
        text = _text_beside_tree(sample.filled[trees[0]], sample.keys, trees[0])
    if not text:
        return None
    has_lists = _most([_is_word_list(record[text]) for record in sample.filled[text]])
    taken = {text, *sentence, *trees, named.get("intent"), named.get("split")}
    span_keys: list[str] = []
    if not (word or trees or bare(text) in MARKED_TITLES):
        tags, span_keys = _slot_keys(sample, text, has_lists, named.get("tags"), taken)
    taken |= {tags, *span_keys}
    splits = [key for key in sample.usual("split") if key == "split" or _has_splits(sample, key)]
    return RecordLayout(
        sample,
        text,
        has_word_lists=has_lists and (bool(tags) or "slots" not in span_keys),
        intents=[named["intent"]] if "intent" in named else _intent_keys(sample, taken),
        split=named.get("split") or next((k for k in splits if k not in named.values()), None),
        tags=tags,
        spans=span_keys,
        tree=named["tags"] if named.get("tags") in trees else next(iter(trees), None),
        sentence=sentence,
    )


def _text_beside_tree(records: Sequence[Record], keys: Sequence[str], tree: str) -> str:
    texts = [key for key in keys if key != tree and isinstance(records[0].get(key), str)]
    rows = [[str(record.get(key) or "") for key in (tree, *texts)] for record in records]
    return (tree, *texts)[top.text_column(rows)]


def _text_key(sample: Sample) -> str | None:
    keys = [
        key
        for key in sample.usual("text")
        if key == "text" or all(map(_is_names, sample.values(key)[:1]))
    ]
    common = (key for key in keys if 2 * sum(key in r for r in sample.head) >= len(sample.head))
    return next(common, keys[0] if keys else None)


def _word_rows(
    sample: Sample, named: Mapping[str, str]
) -> tuple[str | None, str | None, tuple[str, ...]]:
    """The keys of the word, its tag and its sentence, if each record is one word."""

    def is_single(key: str) -> bool:
        spelt = (str(v) if isinstance(v, int | float) else v for v in sample.values(key))
        return _most([_is_names(value) and _items(value) == [value] for value in spelt])

    words = [named["text"]] if "text" in named else sample.titled((*_WORD_TITLES, "text"))
    if not (word := next(filter(is_single, words), None)):
        return None, None, ()
    sentence = tuple(
        key
        for key in sample.keys
        if key != word and _SENTENCE_TITLE.fullmatch(bare(key)) and _has_runs(sample.head, key)
    )
    cells = {key: list(map(str, sample.values(key))) for key in sample.keys}
    spelt = [key for key in reversed(cells) if _most(list(map(is_tag, cells[key])))]
    if bare(word) != "text":
        spelt += [key for key in cells if any(map(_is_outside, multimode(cells[key])[:2]))]
    # One-word texts with their intents are no such rows.
    is_sure = bare(word) in _WORD_TITLES and any(bare(k) not in _NUMBER_TITLES for k in sentence)
    titled = [key for key in sample.usual("tags") if key in spelt or is_sure]
    candidates = [named["tags"]] if "tags" in named else [*titled, *spelt]
    taken = (word, "intent", named.get("intent"))
    tags = next((key for key in candidates if key not in taken and is_single(key)), None)
    return (word, tags, sentence) if sentence and (tags or is_sure) else (None, None, ())


def _is_outside(tag: str) -> bool:
    return tag == OUTSIDE or means_outside(tag)


def _has_runs(records: Sequence[Record], key: str) -> bool:
    """A sentence's number may be given on its first word alone."""
    runs = len(list(groupby(record[key] for record in records if record.get(key) is not None)))
    # A plain `id` may count the words, and repeats where sentences of one word follow each other.
    return 0 < runs < (0.8 if bare(key) in _NUMBER_TITLES else 1) * len(records)


def _slot_keys(
    sample: Sample, text: str, has_lists: bool, named: str | None, taken: set[str | None]
) -> tuple[str | None, list[str]]:
    """The key of the tags, and those of spans."""
    if named:
        has_spans = any(isinstance(v, dict) or spans.are_listed(v) for v in sample.values(named))
        return (None, [named]) if has_spans else (named, [])
    found = [
        key for key in sample.titled(SPAN_TITLES) if key not in taken and _has_spans(sample, key)
    ]
    if not found:
        found = [key for key in sample.keys if key not in taken and _has_offsets(sample, key)][:1]
    others = dict.fromkeys([*sample.usual("tags"), *reversed(sample.keys)])
    free = (key for key in others if key not in (*taken, *found, "intent"))
    tags = next((key for key in free if _has_tags(sample, key, text, has_lists)), None)
    # Whatever else is under "slots" is a fault, unless it is a mere note or repeats the markup.
    if "slots" in sample.keys and "slots" not in (*taken, *found, tags):
        are_notes = all(_NOTE.fullmatch(str(value)) for value in sample.values("slots"))
        found += [] if are_notes or _repeats_markup(sample, "slots", text) else ["slots"]
    return tags, [key for key in found if key == "slots" or not _repeats_markup(sample, key, text)]


def _repeats_markup(sample: Sample, key: str, text: str) -> bool:
    """Whether the texts that have something under this key, or else any, are marked."""
    are_marked = [has_marks(str(r.get(text))) for r in sample.filled[key] or sample.filled[text]]
    return _most(are_marked) if sample.filled[key] else any(are_marked)


def _has_spans(sample: Sample, key: str) -> bool:
    values = list(map(spans.unwrapped, sample.values(key)))
    if key in ("slots", "entities"):
        return not values or any(isinstance(v, dict) or _is_nested(v) for v in values)
    is_label = bare(key) == "label"
    return any(
        (is_label and not intents.is_object(v)) or not spans.are_by_name(v)
        if isinstance(v, dict)
        else spans.are_listed(v)
        for v in values
    )


def _has_offsets(sample: Sample, key: str) -> bool:
    """Label Studio's columns have whatever names a project gave its controls."""
    firsts = [value[0] for value in sample.values(key) if spans.are_listed(value)]
    return any(isinstance(each, dict) and {"start", "labels"} <= each.keys() for each in firsts)


def _has_tags(sample: Sample, key: str, text: str, has_lists: bool) -> bool:
    values = sample.values(key)
    rows = [_items(value) for value in values]
    tags = [tag for row in rows for tag in row]
    if not tags or not _most(list(map(_is_names, values))):
        return False
    counts = [sample.word_count(record, text) for record in sample.filled[key]]
    is_aligned = _most([len(row) == count for row, count in zip(rows, counts, strict=True)])
    share, has_several = sum(map(is_tag, tags)) / len(tags), len(tags) > len(rows)
    if (is_aligned and share > 0.2) or (has_several and share > 0.5):
        return True
    if not usual("tags", (key,)):
        return False
    if bare(text) in _WORD_TITLES and is_aligned and any(map(means_outside, tags)):
        return True
    # What is left are ids and bare types. Under `labels` those could be intents.
    has_repeats = any(len(set(row)) < len(row) for row in rows)
    are_ids = intents.are_ids(tags)
    if not usual("intent", (key,)):
        are_lists = has_lists and isinstance(values[0], list)
        return are_lists or (is_aligned and has_several and (has_repeats or are_ids))
    is_one_hot = intents.are_one_hot(values) and len(set(map(len, rows))) == 1
    could_be_tags = has_repeats or (has_lists and are_ids)
    return is_aligned and has_several and could_be_tags and not is_one_hot


def _intent_keys(sample: Sample, taken: set[str | None]) -> list[str]:
    """With a key of names before that of their ids, as `label_text` goes before `label`."""
    keys = [key for key in sample.usual("intent") if key not in taken]
    chosen = sample.values("accept") if "accept" in sample.keys else []
    if "intent" not in keys and _most([isinstance(value, list) for value in chosen]):
        keys.insert(0, "accept")  # The options that were chosen in Prodigy.
    if not keys:
        return []
    first, values = keys[0], sample.values(keys[0])
    if not (intents.are_ids(values) or intents.are_one_hot(values)):
        return keys

    def labelled() -> Iterable[Record]:
        """The first records are too few here, since data is often sorted by intent."""
        return (record for record in sample.records() if record.get(first) is not None)

    own = sample.titled([f"{bare(first)} {word}" for word in ("text", "name", "str", "string")])
    for key in (*own, *keys[1:]):
        if not sample.filled[key] or intents.are_ids(sample.values(key)):
            continue
        if key in own or _are_paired({(str(r[first]), str(r.get(key))) for r in labelled()}):
            return [key]
    # Hugging Face's test sets hide their labels so.
    return [] if all(str(record[first]) == "-1" for record in labelled()) else keys


def _are_paired(pairs: set[tuple[str, str]]) -> bool:
    return 1 < len(pairs) == len(dict(pairs)) == len({name for _, name in pairs})


def _has_splits(sample: Sample, key: str) -> bool:
    return any(str(record[key]).lower() in SPLIT_NAMES for record in sample.filled[key])


def _items(value: Any) -> list[str]:
    return [str(item) for item in value] if isinstance(value, list) else split_tags(str(value))


def _is_names(value: Any) -> bool:
    """Whether it is a word, a tag or a name, or a list of them."""
    items = value if isinstance(value, list) else [value]
    return all(isinstance(item, str | int | float) for item in items)


def _is_word_list(value: Any) -> bool:
    return _is_names(value) if isinstance(value, list) else literals.holds_texts(str(value))


def _is_nested(value: Any) -> bool:
    return isinstance(value, list) and not _is_names(value)


def _most(truths: Sequence[bool]) -> bool:
    return 2 * sum(truths) > len(truths)
