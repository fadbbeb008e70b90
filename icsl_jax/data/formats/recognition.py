"""Which format a file is in, by its ending and first lines.

Some that are not read are known too, so that the message can name them and say what to do.
"""

import re
from pathlib import Path
from typing import Any

from icsl_jax.data.formats import conll, rasa, table, tagged_lines
from icsl_jax.data.formats.columns import MARKED_TITLES, Columns
from icsl_jax.data.formats.document import NotDataError
from icsl_jax.data.formats.lines import LARGEST_DOCUMENT, check_size, read_head
from icsl_jax.errors import UserError

ANY_JSON = "any JSON document"
BY_SUFFIX = {
    **dict.fromkeys((".yml", ".yaml"), "rasa-yaml"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".conll", ".conllu", ".iob", ".iob2", ".bio"), "conll"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": ANY_JSON,
}
_EXPORT_ADVICE = (
    "Write its examples into a sheet with the columns text and intent, or as Rasa YAML."
)
NOT_READ = {
    **dict.fromkeys(
        (".xlsx", ".xls", ".ods", ".numbers"),
        ("is a workbook", "Save its sheet as CSV UTF-8, and give that file."),
    ),
    **dict.fromkeys(
        (".zip", ".gz", ".tgz", ".bz2", ".xz", ".tar", ".7z"),
        ("is an archive", "Unpack it, and give what it holds."),
    ),
    **dict.fromkeys(
        (".parquet", ".arrow", ".feather", ".pkl", ".pickle"),
        ("is not text", "Save it as JSON Lines or CSV, and give that file."),
    ),
    ".lu": ("is LUIS's export, which is not read", _EXPORT_ADVICE),
}
"""By ending: the reason, and the advice."""
_EXPORT_KEYS = {
    "LUIS": [{"luis_schema_version"}, {"projectFileVersion", "assets"}],
    "Alexa": [{"interactionModel"}, {"languageModel"}, {"name", "samples"}],
    "Dialogflow": [
        *({key} for key in ("supportedLanguages", "userSays", "trainingPhrases", "isEnum")),
        {"responses", "contexts"},
        {"data", "isTemplate"},
    ],
}


def recognise(path: Path, encoding: str, columns: Columns) -> str | None:
    """The format of a file, or of a folder of three files."""
    if path.is_dir():
        return "three-file" if tagged_lines.has_three_files(path) else None
    suffix = path.suffix.lower()
    if suffix in NOT_READ:
        raise NotDataError(path, *NOT_READ[suffix])
    named = BY_SUFFIX.get(suffix)
    if not path.is_file() or named == "rasa-yaml":
        return named  # Looking into a pipe would use up its start.
    if suffix == ".md":
        return _markdown(path, encoding)
    if tagged_lines.is_nemo(path):
        return "nemo"
    if named == ANY_JSON:
        check_size(path, LARGEST_DOCUMENT)
    lines = read_head(path, encoding)
    head = [line for line in lines if line.strip()]
    if named not in ("csv", "conll") and (found := _json(head, named)):
        return found
    if tagged_lines.is_bos_eos(head):
        return "bos-eos"
    if tagged_lines.is_word_tag(head) and not (named == "csv" and table.recognises(head, columns)):
        return "word-tag"
    if named == "conll":
        return named
    if not named and any(re.match(r"nlu:\s*$|- intent:", line) for line in head):
        return "rasa-yaml"
    opens_as_markdown = head and head[0].lstrip().startswith(("#", "<!--"))
    if not named and opens_as_markdown and rasa.is_markdown(path, encoding):
        return "rasa-md"
    # Positions fit any rows, and so say nothing of the format.
    has_titles = any(isinstance(title, str) for title in columns.named.values())
    if table.recognises(head, columns if has_titles else Columns()):
        return "csv"
    if conll.recognises(lines):
        return "conll"
    return "csv" if columns.named and table.recognises(head, columns) else named


def _markdown(path: Path, encoding: str) -> str | None:
    try:
        return "rasa-md" if rasa.is_markdown(path, encoding) else None
    except UserError as error:  # A folder is not rejected for its notes.
        raise NotDataError(path, "cannot be read", str(error)) from None


def _json(head: list[str], named: str | None) -> str | None:
    first = head[0].strip() if head else ""
    is_marked = any(f'"{title}"' in first.lower().replace("_", " ") for title in MARKED_TITLES)
    are_records = re.match(r'\{\s*"', first) and (
        all(line.lstrip().startswith("{") for line in head[1:3])
        if head[1:]
        else is_marked or re.match(r'\{\s*"text"\s*:', first)
    )
    opens_a_list = re.fullmatch(r"\{.{0,500}\[\s*(\{.{0,500}\},)?", first)
    if named == "jsonl" or (are_records and not opens_a_list):
        return "jsonl"
    return ANY_JSON if named or re.match(r'[\[{]\s*$|\{\s*"|\[\s*\{', first) else None


def reject_other_services(path: Path, root: Any) -> None:
    """A JSON export is known by its own keys, or by those of its first item."""
    items = root.get("intents") if isinstance(root, dict) else root
    for part in (root, items[0] if items and isinstance(items, list) else None):
        for service, signs in _EXPORT_KEYS.items():
            if isinstance(part, dict) and any(sign <= part.keys() for sign in signs):
                reason = f"is {service}'s export, which is not read"
                raise NotDataError(path, reason, _EXPORT_ADVICE)
