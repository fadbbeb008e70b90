"""The table of formats, and which of them a file is in, by its ending and first lines."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from icsl_jax.data.formats import conll, json_documents, json_lines, rasa, table, tagged_lines
from icsl_jax.data.formats.columns import MARKED_TITLES, Columns
from icsl_jax.data.formats.document import Document, NotDataError
from icsl_jax.data.formats.lines import LARGEST_DOCUMENT, check_size, read_head
from icsl_jax.data.formats.not_read import NOT_READ
from icsl_jax.errors import UserError

ANY_JSON = "any JSON document"


class Head(NamedTuple):
    """What a file's format is told by."""

    path: Path
    encoding: str
    columns: Columns
    by_ending: str | None
    """The format that its ending names."""
    lines: list[str]
    filled: list[str]
    """Those of its first lines that are not blank."""

    @property
    def first(self) -> str:
        return self.filled[0].strip() if self.filled else ""


class Format(NamedTuple):
    read: Callable[[Path, str, Document], None]
    endings: tuple[str, ...] = ()
    sign: Callable[[Head], object] = lambda _: False


def _is_json_lines(head: Head) -> bool:
    first, later = head.first, head.filled[1:3]
    is_marked = any(f'"{title}"' in first.lower().replace("_", " ") for title in MARKED_TITLES)
    are_records = re.match(r'\{\s*"', first) and (
        all(line.lstrip().startswith("{") for line in later)
        if later
        else is_marked or re.match(r'\{\s*"text"\s*:', first)
    )
    opens_a_list = re.fullmatch(r"\{.{0,500}\[\s*(\{.{0,500}\},)?", first)
    may_be = head.by_ending in (None, ANY_JSON)
    return head.by_ending == "jsonl" or bool(may_be and are_records and not opens_a_list)


def _is_json(head: Head) -> bool:
    opens_so = re.match(r'[\[{]\s*$|\{\s*"|\[\s*\{', head.first)
    return head.by_ending == ANY_JSON if head.by_ending else bool(opens_so)


def _is_word_tag(head: Head) -> bool:
    is_sheet = head.by_ending == "csv" and table.recognises(head.filled, head.columns)
    return tagged_lines.is_word_tag(head.filled) and not is_sheet


def _is_rasa_yaml(head: Head) -> bool:
    return not head.by_ending and any(re.match(r"nlu:\s*$|- intent:", s) for s in head.filled)


def _is_rasa_markdown(head: Head) -> bool:
    opens_so = not head.by_ending and head.first.startswith(("#", "<!--"))
    return opens_so and rasa.is_markdown(head.path, head.encoding)


def _is_sheet(head: Head) -> bool:
    if head.by_ending == "conll":
        return False
    has_titles = any(isinstance(title, str) for title in head.columns.named.values())
    if table.recognises(head.filled, head.columns if has_titles else Columns()):
        return True
    # Positions fit any rows, and so count only where the rows are not CoNLL's.
    fits = bool(head.columns.named) and table.recognises(head.filled, head.columns)
    return fits and not conll.recognises(head.lines)


READERS = {
    "nemo": Format(tagged_lines.read_nemo),
    "jsonl": Format(json_lines.read, (".jsonl", ".ndjson"), _is_json_lines),
    ANY_JSON: Format(json_documents.read, (".json",), _is_json),
    "bos-eos": Format(tagged_lines.read_bos_eos, (), lambda h: tagged_lines.is_bos_eos(h.filled)),
    "word-tag": Format(tagged_lines.read_word_tag, (), _is_word_tag),
    "rasa-yaml": Format(rasa.read_yaml, (".yml", ".yaml"), _is_rasa_yaml),
    "rasa-md": Format(rasa.read_markdown, (), _is_rasa_markdown),
    "csv": Format(table.read, (".csv", ".tsv"), _is_sheet),
    "conll": Format(
        conll.read,
        (".conll", ".conllu", ".iob", ".iob2", ".bio"),
        lambda head: conll.recognises(head.lines),
    ),
    "three-file": Format(tagged_lines.read_three_files),
    **dict.fromkeys(("massive", "slurp"), Format(json_lines.read)),
    **{name: Format(partial(json_documents.read, format=name)) for name in json_documents.KINDS},
}
"""By name. A file is in the first whose sign it has, or else in the one that its ending names."""
BY_SUFFIX = {ending: name for name, each in READERS.items() for ending in each.endings}


def recognise(path: Path, encoding: str, columns: Columns) -> str | None:
    suffix = path.suffix.lower()
    if suffix in NOT_READ:
        raise NotDataError(path, *NOT_READ[suffix])
    by_ending = BY_SUFFIX.get(suffix)
    if not path.is_file() or by_ending == "rasa-yaml":
        return by_ending  # Looking into a pipe would use up its start.
    if suffix == ".md":
        try:
            return "rasa-md" if rasa.is_markdown(path, encoding) else None
        except UserError as error:  # A folder is not rejected for its notes.
            raise NotDataError(path, "cannot be read", str(error)) from None
    if tagged_lines.is_nemo(path):
        return "nemo"
    if by_ending == ANY_JSON:
        check_size(path, LARGEST_DOCUMENT)
    lines = read_head(path, encoding)
    head = Head(path, encoding, columns, by_ending, lines, list(filter(str.strip, lines)))
    return next((name for name, each in READERS.items() if each.sign(head)), by_ending)
