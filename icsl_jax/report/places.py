"""Where each scored line lies in the user's files, by names that a report may show."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from html import unescape
from itertools import groupby
from pathlib import Path

from icsl_jax.config.keys import DataSettings
from icsl_jax.data import benchmarks, sources
from icsl_jax.data.record import Utterance
from icsl_jax.data.splits import Splits
from icsl_jax.storage.run_folder import RunFolder

Places = dict[str, list[tuple[str, list[int]]]]
"""For each further test set: its files in order, each with the numbers of its lines."""


def with_typed_paths(splits: Splits, located: DataSettings, typed: DataSettings) -> Splits:
    """The readers name a file by where they found it, which may be a path that nobody typed."""
    shown = _namer(located, typed)

    def renamed(part: Sequence[Utterance]) -> list[Utterance]:
        return [replace(u, file=shown(u.file)) for u in part]

    tests = {name: renamed(part) for name, part in splits.tests.items()}
    return replace(splits, dev=renamed(splits.dev), test=renamed(splits.test), tests=tests)


def _namer(located: DataSettings, typed: DataSettings) -> Callable[[str], str]:
    roots = {}
    for source, given in zip(_sources(located), _sources(typed), strict=True):
        if source:
            is_named = sources.is_name(source) or (source == located.name and not located.path)
            roots[benchmarks.locate(source) if is_named else Path(source)] = given

    @cache
    def shown(file: str) -> str:
        path = Path(file)
        root = next((each for each in (path, *path.parents) if each in roots), None)
        return str(roots[root] / path.relative_to(root)) if root else path.name

    return shown


def _sources(data: DataSettings) -> list[str]:
    tests = (data.tests[name] for name in sorted(data.tests))
    return [data.path or data.name, data.dev_path, data.test_path, *tests]


def places_of(tests: Mapping[str, Sequence[Utterance]]) -> Places:
    return {
        name: [(file, [u.line for u in same]) for file, same in groupby(part, lambda u: u.file)]
        for name, part in tests.items()
    }


def places_in(page: str) -> Places:
    """Those that a run's report keeps, since a later command need not name these sets again."""
    found = re.search(r'<meta name="places" content="([^"]*)">', page)
    return json.loads(unescape(found[1])) if found else {}


def read_stored_set(folder: RunFolder, name: str, places: Places) -> list[Utterance]:
    """The run's copy of a test set. Without its places, its lines point into that copy."""
    path = folder.records(name)[0]
    gold = sources.read(path) if path.is_file() else []
    known = [(file, line) for file, lines in places.get(name, ()) for line in lines]
    if len(known) != len(gold):
        known = [(path.relative_to(folder.path).as_posix(), u.line) for u in gold]
    return [replace(u, file=file, line=line) for u, (file, line) in zip(gold, known, strict=True)]
