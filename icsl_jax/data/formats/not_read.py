"""Formats that are known and not read, so that a message can name them and say what to do."""

from pathlib import Path
from typing import Any

from icsl_jax.data.formats.document import NotDataError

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


def reject_other_services(path: Path, root: Any) -> None:
    """A JSON export is known by its own keys, or by those of its first item."""
    items = root.get("intents") if isinstance(root, dict) else root
    for part in (root, items[0] if items and isinstance(items, list) else None):
        for service, signs in _EXPORT_KEYS.items():
            if isinstance(part, dict) and any(sign <= part.keys() for sign in signs):
                reason = f"is {service}'s export, which is not read"
                raise NotDataError(path, reason, _EXPORT_ADVICE)
