"""Reading a folder: which of its files hold data, and which split each of them is."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from icsl_jax.data.formats import tagged_lines
from icsl_jax.data.formats.document import EMPTY, Document, NotDataError
from icsl_jax.data.formats.not_read import NOT_READ
from icsl_jax.data.formats.recognition import BY_SUFFIX
from icsl_jax.data.formats.split_names import guess_splits, plain_splits, split_in_name
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError, list_names

logger = logging.getLogger(__name__)
MOST_FILES = 10_000
MOST_NAMED_APART = 5
_DATA_SUFFIXES = {
    *BY_SUFFIX,
    *NOT_READ,
    *(".txt", ".md", ".train", ".dev", ".valid", ".test", ".testa", ".testb", ""),
}
_NOT_DATA = ({".lock"}, {"config.json", "log.jsonl"}, {"icsl.json"}, {"pyvenv.cfg"})
"""A folder that holds one of these sets is a run, a model or a Python environment."""
_DOCUMENTATION = re.compile(
    r"(readme|licen[cs]e|notice|copying|changelog)(\.(md|txt|rst))?", re.IGNORECASE
)


def read(
    root: Path, format: str | None, read_one: Callable[[Path, str | None], None], into: Document
) -> None:
    """`read_one` adds a file to `into`. What is not data is named, and not read."""
    found: dict[PurePath, list[Utterance]] = {}
    unread, advice = defaultdict(list), ""
    in_other_forms: dict[str, NotDataError] = {}
    for path, reason in _walk(root):
        name, suffix, into.utterances = path.relative_to(root), path.suffix.lower(), []
        try:
            if not reason:
                is_apart = suffix in NOT_READ or (suffix == ".md" and format != "rasa-md")
                read_one(path, None if is_apart else format)
        except NotDataError as error:
            # A `train.csv` that cannot be read is no stray file.
            has_rows = BY_SUFFIX.get(suffix) in ("csv", "conll", "jsonl") and error.reason != EMPTY
            if has_rows and split_in_name(str(name)):
                raise
            reason, advice = error.reason, advice or str(error)
            if suffix in NOT_READ:
                in_other_forms |= dict.fromkeys(plain_splits(name), error)
        if reason:
            unread[reason].append(name)
        elif into.utterances:
            found[name] = into.utterances
    into.unused = dict.fromkeys(_describe(unread)) | into.unused
    if advice and not found and not into.problems:
        raise UserError(f"{root} holds no utterances. It has only: {into.name_unused()}.\n{advice}")
    into.utterances = list(_in_splits(root, found))
    # A `test.xlsx` is no stray file either, unless its split was read from another.
    if lost := in_other_forms.keys() - {u.split or "train" for u in into.utterances}:
        raise in_other_forms[min(lost)]


def _walk(folder: Path) -> Iterator[tuple[Path, str]]:
    """Files and three-file folders in order of name, each with any reason not to read it."""
    seen = 0
    for place, folders, files in os.walk(folder, followlinks=True):
        if (seen := seen + 1 + len(files)) > MOST_FILES:
            raise UserError(
                f"{folder} holds over {MOST_FILES:,} files, which is the limit. Give the folder "
                "that holds just the data."
            )
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        has_three = tagged_lines.has_three_files(Path(place))
        if has_three:
            yield Path(place), ""
        elif Path(place) != folder and any(signs.issubset(files) for signs in _NOT_DATA):
            folders.clear()
            continue
        for name in sorted(files):
            path = Path(place, name)
            is_hidden = name.startswith((".", "~$"))
            if is_hidden or _DOCUMENTATION.fullmatch(name) or tagged_lines.is_nemo_companion(path):
                continue
            if not has_three:
                is_data = path.suffix.lower() in _DATA_SUFFIXES
                yield path, "" if is_data else "has no ending of a data file"
            elif name not in tagged_lines.THREE_FILES:
                yield path, f"lies beside {tagged_lines.WORDS}"


def _describe(unread: Mapping[str, Sequence[Path]]) -> Iterator[str]:
    """Files by the reason why they were not read. Many with one reason are counted."""
    for reason, paths in unread.items():
        if len(paths) > MOST_NAMED_APART:
            yield f"the files {list_names(list(map(str, paths)), MOST_NAMED_APART)} (each {reason})"
        else:
            yield from (f"the file {path} (it {reason})" for path in paths)


def _in_splits(root: Path, found: Mapping[PurePath, list[Utterance]]) -> Iterator[Utterance]:
    """A file's path gives its split, unless its records give their own."""
    guesses = guess_splits(
        {name: {intent for u in each for intent in u.intents} for name, each in found.items()}
    )
    order = [None, "train", "dev", "test"]
    for name, (split, doubt) in sorted(guesses.items(), key=lambda item: order.index(item[1][0])):
        if doubt and not all(u.split for u in found[name]):
            advice = "To settle it, put it in a folder called train, dev or test."
            logger.warning("%s %s. %s", root / name, doubt, advice)
        yield from (u if u.split or not split else replace(u, split=split) for u in found[name])
