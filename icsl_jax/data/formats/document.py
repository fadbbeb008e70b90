"""What a reader gives: utterances, and what else the file held."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from icsl_jax.data.formats.columns import Columns
from icsl_jax.data.record import Utterance
from icsl_jax.data.synonyms import Synonym, Synonyms
from icsl_jax.errors import MOST_PROBLEMS_LISTED, UserError, list_names, list_problems

EMPTY = "is empty"
_WAY_OUT = "To keep only the lines that can be read: icsl convert DATA OUT --skip-bad-lines"
_MOST_NAMES_LISTED = 30
_MOST_PROBLEMS_COUNTED = 50 * MOST_PROBLEMS_LISTED


class NotDataError(UserError):
    """A file is not data in a format that we read. A folder is read without it."""

    def __init__(self, file: object, reason: str, advice: str, seen: str = "") -> None:
        shown = f"; it starts {seen.strip()[:80]!r}" if seen else ""
        super().__init__(f"{file} {reason}{shown}. {advice}")
        self.reason = reason


class BadLinesError(UserError):
    def __init__(self, problems: Sequence[str], advice: str = _WAY_OUT) -> None:
        super().__init__(f"{list_problems(list(dict.fromkeys(problems)))}\n{advice}".rstrip())


class SlotError(ValueError):
    """A line's slots or tags cannot be read."""


class Row(NamedTuple):
    """A record as its source gives it."""

    line: int
    content: Any
    """A `ValueError` if the source could not make it out."""
    split: str | None = None
    """What it belongs to, unless it says otherwise."""
    names: Mapping[str, str] = {}
    """The keys of `content` that were typed in another way."""


RowSource = Callable[[], Iterable[Row]]
"""Gives a source's rows from the start, so that they need not all be held to be read twice."""


@dataclass
class Document:
    columns: Columns = field(default_factory=Columns)
    wants_labels: bool = True
    """False where only texts are used, so that no fault in a record's labels stops the reading."""
    skips_bad_lines: bool = False
    is_folder: bool = False
    takes_plain_text: bool = False
    """A text file in no format then gives an unlabelled utterance for each line."""
    utterances: list[Utterance] = field(default_factory=list)
    synonyms: list[Synonym] = field(default_factory=list)
    """Those that are listed apart from the utterances."""
    lookups: dict[str, list[str]] = field(default_factory=dict)
    """Further values, by the name of their slot type."""
    rasa_intents: set[str] = field(default_factory=set)
    """The intents that came in one of Rasa's formats, where `a+b` may mean a set."""
    exact_intents: set[str] = field(default_factory=set)
    """The intents that came in our own records, and so are spelt as they are meant."""
    is_exact: bool = False
    """The file being read holds only our own records."""
    test_sets: dict[str, list[Utterance]] = field(default_factory=dict)
    """Parts of test that a benchmark also scores alone, by name."""
    tags: set[str] = field(default_factory=set)
    """Those of the file being read."""
    place: str = ""
    """The line that is being read."""
    unused: dict[str, None] = field(default_factory=dict)
    """The names of what was ignored, as an ordered set."""
    warnings: dict[str, list[str]] = field(default_factory=dict)
    """What may be a mistake, with the places that have it."""
    problems: list[str] = field(default_factory=list)
    """The lines that cannot be read. A fault of a whole file is raised at once."""
    slot_problems: int = 0
    """How many of them are in slots or tags."""

    @property
    def listed_synonyms(self) -> Synonyms:
        return Synonyms.of(self.synonyms)

    def with_canonicals(self) -> list[Utterance]:
        synonyms = self.listed_synonyms | Synonyms.marked_in(self.utterances)
        return synonyms.fill_in(self.utterances)

    def require_labels(self, part: Sequence[Utterance], title: str) -> None:
        """Refuse the part that is to be used if it, or a folder's file in it, has no label."""
        files = {u.file: None for u in part} if self.is_folder else {}
        for u in part:
            if u.is_labelled:
                files.pop(u.file, None)
        if not files and any(u.intent or u.slots for u in part):
            return
        held = f" What is not used: {self.name_unused()}." if self.unused else ""
        first = next((u for u in part if u.file in files), part[0])
        raise UserError(
            f'{first.place}: {first.file if files else title} has no labels: no "intent" and no '
            f'"slots" were found.{held} Add them, or name their columns, as in --columns '
            "intent=TITLE or --columns tags=TITLE. Text without labels is for `icsl predict`, "
            "`icsl distil --unlabelled` and, as train, `icsl train --labels`."
        )

    def add_lookup(self, name: str, value: str) -> None:
        if value := " ".join(value.split()):
            self.lookups.setdefault(name.strip(), []).append(value)

    def ignore(self, names: Iterable[str]) -> None:
        self.unused |= dict.fromkeys(names)

    def ignore_keys(
        self, keys: Iterable[str], used: Container[str | None], kind: str = "key"
    ) -> None:
        self.ignore(f'the {kind} "{key}"' for key in keys if key not in used)

    def name_unused(self) -> str:
        return list_names(list(self.unused), _MOST_NAMES_LISTED)

    def warn(self, what: str, place: str = "") -> None:
        self.warnings.setdefault(what, []).append(place or self.place)

    def reject(self, problem: str) -> None:
        """Note a bad line and read on, so that the user can mend several at once."""
        self.problems.append(problem)
        if len(self.problems) >= _MOST_PROBLEMS_COUNTED and not self.skips_bad_lines:
            self.problems[MOST_PROBLEMS_LISTED - 1 :] = ["... and many more"]
            raise BadLinesError(self.problems)

    @contextmanager
    def at(self, file: object, line: int) -> Iterator[None]:
        """A `ValueError` inside becomes a problem at this line, and a warning gets its place."""
        self.place = f"{file}:{line}"
        try:
            yield
        except ValueError as error:
            self.reject_at(file, line, error)

    def reject_at(self, file: object, line: int, error: ValueError, part: str = "") -> None:
        self.slot_problems += isinstance(error, SlotError)
        self.reject(f"{file}:{line}: {part}{error}.")
