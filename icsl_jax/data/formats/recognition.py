"""Which format a file is in, by its ending and first lines, and then by what was read of it.

Some that are not read are known too, so that the message can name them and say what to do.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from icsl_jax.data.bio import OUTSIDE
from icsl_jax.data.formats import conll, json_records, rasa, table, tagged_lines
from icsl_jax.data.formats.columns import ADVICE, Columns
from icsl_jax.data.formats.document import Document, NotDataError
from icsl_jax.data.formats.fields import is_tag
from icsl_jax.data.formats.lines import LARGEST_DOCUMENT, check_size, read_head
from icsl_jax.data.record import Utterance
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
SAMPLE = 2000
MOST_BARE_TYPES_WITHOUT_O = 10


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
    if named not in ("csv", "conll") and (found := _json(head, named, columns)):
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


def _json(head: list[str], named: str | None, columns: Columns) -> str | None:
    first = head[0].strip() if head else ""
    is_marked = any(f'"{key}"' in first.lower() for key in json_records.MARKED_KEYS)
    are_records = re.match(r'\{\s*"', first) and (
        all(line.lstrip().startswith("{") for line in head[1:3])
        if head[1:]
        else is_marked or re.match(r'\{\s*"text"\s*:', first)
    )
    if named == "jsonl" or are_records:
        return "massive" if is_marked and "text" not in columns.named else "jsonl"
    return ANY_JSON if named or re.match(r'[\[{]\s*$|\{\s*"|\[\s*\{', first) else None


def reject_other_services(path: Path, root: Any) -> None:
    """A JSON export is known by its own keys, or by those of its first item."""
    items = root.get("intents") if isinstance(root, dict) else root
    for part in (root, items[0] if items and isinstance(items, list) else None):
        for service, signs in _EXPORT_KEYS.items():
            if isinstance(part, dict) and any(sign <= part.keys() for sign in signs):
                reason = f"is {service}'s export, which is not read"
                raise NotDataError(path, reason, _EXPORT_ADVICE)


def check_plausible(utterances: Sequence[Utterance], into: Document) -> None:
    """Reject one file's utterances if they cannot be what the file meant."""
    if not utterances:
        return
    bare = sorted(tag for tag in into.tags if not is_tag(tag))
    if sign := next(_signs(utterances[:SAMPLE], list(into.tags), bare), None):
        into.reject(f"{utterances[0].place}: {sign}.")
    if len(bare) < len(into.tags.keys() - {OUTSIDE}):
        for tag in bare:
            what = "a tag with no B- or I-, where others have one, is read as a slot type"
            into.warn(what, f"{into.tags[tag]} ({tag})")


def _signs(
    utterances: Sequence[Utterance], tags: Sequence[str], bare: Sequence[str]
) -> Iterator[str]:
    first = utterances[0]
    intents = list(dict.fromkeys(u.intent for u in utterances if u.intent))
    words = [word for u in utterances for word in u.text.split()]
    if _are_tags(words):
        yield (
            f"the texts are made of tags, as in {first.text[:60]!r}. Put the words where the tags "
            "are, and the tags where the words are"
        )
    if _are_tags([word for intent in intents for word in intent.split()]):
        yield (
            f"the intents are spelt as tags: {_some(intents)}. If they are a text's tags, name "
            "their column, as in --columns tags=2"
        )
    if len(utterances) > 2 and all(u.words and len(u.words) == 1 for u in utterances):
        opens_inside = any(slot.opens_inside for u in utterances for slot in u.slots or ())
        if opens_inside or (tags and not intents):
            yield (
                f"every utterance would be one word: {_some(words)}. For a word on each row, save "
                "the file with tabs, leave a blank row only between utterances, and give "
                "--format conll"
            )
    listed = [word for u in utterances for word in u.words or ()]
    if tags and 2 * sum(word.count(" ") > 1 for word in listed) > len(listed):
        yield f"whole texts stand in the place of words: {_some(listed)}. Give each its own record"
    if len(bare) > MOST_BARE_TYPES_WITHOUT_O and OUTSIDE not in tags:
        yield (
            f"no tag is O, and {len(bare)} have no B- or I-: {_some(bare)}. These are not slots' "
            "tags. Give each word O, or a tag such as B-city"
        )
    if len(intents) >= 20 and len(intents) > 2 * len({u.text for u in utterances}):
        yield (
            f"a few texts have {len(intents)} intents, as {first.text[:40]!r} has "
            f"{intents[0][:60]!r}. The two seem to be swapped. Name them with {ADVICE}"
        )


def _are_tags(words: Sequence[str]) -> bool:
    """A name such as `B-52` or `O` can be spelt as a tag by chance, but hardly both and most."""
    tags = [word for word in words if is_tag(word)]
    return 2 * len(tags) > len(words) and OUTSIDE in tags and len(set(tags)) > 1


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:30]) for name in names[:4])
    return f"{shown} and more" if len(names) > 4 else shown
