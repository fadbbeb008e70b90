"""Label sets that are written as templates and lists of values, as docs/pretraining.md shows."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from random import Random

from icsl_jax.config.keys import PretrainingSettings
from icsl_jax.data.formats.lines import read_lines
from icsl_jax.data.label_sets import Label, LabelSet
from icsl_jax.data.record import Slot, Utterance, stretches
from icsl_jax.errors import UserError, raise_problems

SUFFIX = ".templates"
LONGEST_VALUE, DEEPEST_LIST = 10_000, 50
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_DECLARATION = re.compile(r"(list|slot|intent)\s+([^|]*[^|,\s])\s*\|(.*)", re.IGNORECASE)
_ARTICLE = "the "
Lists = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Templates(LabelSet):
    """Each slot of its lines is a placeholder, and its values may name `lists`."""

    lists: Lists = field(default_factory=dict)
    lists_sha256: str = ""

    def filled(self, line: Utterance, rng: Random, keys: PretrainingSettings) -> Utterance:
        opening, closing = (
            self._expanded(rng.choice(self.lists[name]), rng)
            if name in self.lists and rng.random() < keys.wrapped
            else ""
            for name in ("opening", "closing")
        )
        text, slots = opening and f"{opening} ", []
        for part, slot in stretches(line):
            if slot:
                article, part = self._drawn(slot.label, rng)
                text += "" if text.lower().endswith(article) else article
                slots.append(Slot(len(text), len(text) + len(part), slot.label, part))
            text += part
        return Utterance(f"{text} {closing}".rstrip(), line.intent, tuple(slots))

    def value(self, slot: str, rng: Random) -> str:
        return self._drawn(slot, rng)[1]

    def content(self) -> object:
        return super().content(), self.lists_sha256

    def _drawn(self, slot: str, rng: Random) -> tuple[str, str]:
        """A list's article, as in "the 5th", is no part of the value."""
        value = self._expanded(pattern := super().value(slot, rng), rng)
        article = _ARTICLE if pattern.startswith("{") and value.startswith(_ARTICLE) else ""
        return article, value.removeprefix(article)

    def _expanded(self, text: str, rng: Random) -> str:
        return _PLACEHOLDER.sub(lambda m: self._expanded(rng.choice(self.lists[m[1]]), rng), text)


def find_files(path: Path) -> list[Path]:
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [each for each in found if each.suffix.lower() == SUFFIX]


def read_templates(files: Sequence[Path], encoding: str = "utf-8") -> list[Templates]:
    """The files share their lists."""
    reader = _Reader()
    for file in files:
        reader.read(file, encoding)
    raise_problems([*reader.problems, *reader.missing()])
    _check_sizes(reader.lists, reader.values)
    digest = hashlib.sha256(ascii(dict(reader.lists)).encode()).hexdigest()
    return [replace(each, lists_sha256=digest) for each in reader.label_sets]


class _Reader:
    def __init__(self) -> None:
        self.lists: dict[str, list[str]] = defaultdict(list)
        self.label_sets: list[Templates] = []
        self.values: list[tuple[str, list[str]]] = []
        """Each line of them, with its place."""
        self.problems: list[str] = []

    def read(self, file: Path, encoding: str) -> None:
        labels: dict[str, dict[str, Label]] = {}
        lines, intent = list[Utterance](), None
        for number, typed in read_lines(file, encoding):
            line, place = typed.strip(), f"{file}:{number}"
            declared = _DECLARATION.fullmatch(line)
            kind = declared[1].lower() if declared else ""
            if line.startswith("# "):
                labels, lines, intent = {"intent": {}, "slot": {}}, [], None
                new = Templates(
                    line[1:].strip(), labels["intent"], labels["slot"], lines, self.lists
                )
                self.label_sets.append(new)
            elif declared and kind == "list":
                self.lists[declared[2]] += self._values(declared[3], place)
            elif line and not labels:
                self.problems.append(f"{place}: a label set must begin first, with `# its_name`.")
            elif declared:
                names, (description, _, values) = (
                    _split(declared[2], ","),
                    declared[3].partition("|"),
                )
                if names[0] in labels[kind]:
                    self.problems.append(f"{place}: the {kind} {names[0]} is declared twice.")
                listed = self._values(values, place) if kind == "slot" else []
                labels[kind][names[0]] = Label(names, description.strip(), listed)
                intent = names[0] if kind == "intent" else intent
            elif "|" in line:
                self.problems.append(f"{place}: a line with | must declare a slot, intent or list.")
            elif line.lower() == "replies":
                intent = None
            elif line:
                slots = [Slot(*m.span(), m[1], m[0]) for m in _PLACEHOLDER.finditer(line)]
                lines.append(Utterance(line, intent, tuple(slots), file=str(file), line=number))

    def _values(self, text: str, place: str) -> list[str]:
        if not (values := _split(text, ";")):
            self.problems.append(f"{place}: it has no values. End it with `| one; another`.")
        self.values.append((place, values))
        return values

    def missing(self) -> Iterator[str]:
        for place, values in self.values:
            for name in sorted(_named(values) - self.lists.keys()):
                yield f"{place}: there is no list {name}. Add `list {name} | one; another`."
        for each in self.label_sets:
            for line in each.lines:
                for name in sorted(_named([line.text]) - each.slots.keys()):
                    yield f"{line.place}: {each.name} has no slot {name}. Declare it there."


def _check_sizes(lists: Lists, values: Sequence[tuple[str, Sequence[str]]]) -> None:
    """A few lists that name each other could stand for more text than memory holds."""
    sizes: dict[str, tuple[int, int]] = {}

    def size(values: Sequence[str]) -> tuple[int, int]:
        inner = [[sizes[name] for name in _PLACEHOLDER.findall(value)] for value in values]
        lengths = (len(v) + sum(n for n, _ in each) for v, each in zip(values, inner, strict=True))
        depth = max((depth for each in inner for _, depth in each), default=0)
        return min(max(lengths), LONGEST_VALUE + 1), depth + 1

    try:
        for name in TopologicalSorter({n: _named(lists[n]) for n in lists}).static_order():
            sizes[name] = size(lists[name])
    except CycleError as error:
        place = next(place for place, each in values if error.args[1][0] in _named(each))
        raise UserError(f"{place}: the list {error.args[1][0]} contains itself.") from None
    for place, each in values:
        length, depth = size(each)
        if length > LONGEST_VALUE or depth > DEEPEST_LIST:
            raise UserError(
                f"{place}: a value can pass the limit of {LONGEST_VALUE:,} characters, or of "
                f"{DEEPEST_LIST} lists within each other."
            )


def _named(texts: Sequence[str]) -> set[str]:
    return {name for text in texts for name in _PLACEHOLDER.findall(text)}


def _split(text: str, separator: str) -> list[str]:
    return [each.strip() for each in text.split(separator) if each.strip()]
