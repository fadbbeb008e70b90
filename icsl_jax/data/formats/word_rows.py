"""Sheets with a row for each word, and a column that numbers the sentences."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from icsl_jax.data.formats.document import Row
from icsl_jax.data.formats.layout import Record, RecordLayout


def joined(rows: Iterable[Row], layout: RecordLayout, is_sheet: bool) -> Iterator[Row]:
    """A row for each sentence, with lists of its words and tags."""
    for sentence in _sentences(rows, layout.sentence):
        yield sentence[0]._replace(content=_record(sentence, layout, is_sheet))


def _sentences(rows: Iterable[Row], keys: Sequence[str]) -> Iterator[list[Row]]:
    """A row that cannot be read may belong to either of its neighbours, and so is in both."""
    sentence: list[Row] = []
    numbers: dict[str, Any] = {}
    for row in rows:
        if isinstance(row.content, dict):
            given = {key: row.content[key] for key in keys if row.content.get(key) is not None}
            if numbers and numbers | given != numbers:
                yield sentence
                sentence = [last for last in sentence[-1:] if isinstance(last.content, ValueError)]
            numbers |= given
        sentence.append(row)
    if sentence:
        yield sentence


def _record(sentence: Sequence[Row], layout: RecordLayout, is_sheet: bool) -> Record | ValueError:
    words, tags, record = [], [], Record()
    for line, content, *_ in sentence:
        if isinstance(content, ValueError):
            return ValueError(f"on line {line}, in or beside this sentence, {content}")
        word, tag = content.get(layout.text), content.get(layout.tags)
        if word is None and tag is None:
            continue
        if tag is None and layout.tags:
            return ValueError(f"{word!r}, on line {line}, has no tag. Give it one")
        if word is None and not is_sheet:  # In a sheet it was a space.
            return ValueError(
                f"row {line} has no word. pandas drops `None` and `NA`, unless it reads with "
                "keep_default_na=False"
            )
        words.append("" if word is None else word)
        tags.append(tag)
        for key in filter(None, (*layout.intents[:1], layout.split)):
            if (value := content.get(key)) is not None and record.setdefault(key, value) != value:
                return ValueError(f'"{key}" changes within the sentence, on line {line}. Give one')
    if not layout.tags:
        return record | {layout.text: " ".join(map(str, words))}
    return record | {layout.text: words, layout.tags: tags}
