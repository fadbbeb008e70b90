"""What a reader gives: utterances, and what else the file held."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from icsl_jax.data.record import Utterance
from icsl_jax.errors import MOST_PROBLEMS_LISTED, raise_problems

_MOST_PROBLEMS_COUNTED = 50 * MOST_PROBLEMS_LISTED


@dataclass
class Document:
    utterances: list[Utterance] = field(default_factory=list)
    synonyms: dict[str, str] = field(default_factory=dict)
    """Canonical values, by the `plain` form of what stands for them."""
    unused: dict[str, None] = field(default_factory=dict)
    """The names of what was passed over, as an ordered set."""
    remarks: dict[str, list[str]] = field(default_factory=dict)
    """What may be a mistake, with the places that have it."""
    problems: list[str] = field(default_factory=list)

    def pass_over(self, names: Iterable[str]) -> None:
        self.unused |= dict.fromkeys(names)

    def remark(self, what: str, place: str) -> None:
        self.remarks.setdefault(what, []).append(place)

    def refuse(self, problem: str) -> None:
        """Note a problem and read on, so that the user can mend several at once."""
        self.problems.append(problem)
        if len(self.problems) >= _MOST_PROBLEMS_COUNTED:
            raise_problems([*self.problems[: MOST_PROBLEMS_LISTED - 1], "... and many more"])

    @contextmanager
    def at(self, file: object, line: int) -> Iterator[None]:
        """A `ValueError` inside becomes a problem at this line."""
        try:
            yield
        except ValueError as error:
            self.refuse(f"{file}:{line}: {error}.")
