"""What a caller may ask of a prediction."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

from icsl_jax.data.labels import Labels
from icsl_jax.data.record import split_intents
from icsl_jax.errors import UserError, suggest


@dataclass(frozen=True)
class Options:
    top_k: int = 0
    threshold: float | None = None
    """In place of the model's."""
    allowed: tuple[int, ...] | None = None
    """The intents to choose from."""

    @classmethod
    def checked(
        cls, labels: Labels, top_k: int, threshold: float | None, intents: Iterable[str] | None
    ) -> "Options":
        if top_k < 0:
            raise UserError(f"The number of top intents must be at least 0, not {top_k}.")
        check_threshold(threshold)
        return cls(top_k, threshold, None if intents is None else _allowed(intents, labels))


def check_threshold(threshold: object) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise UserError(f"The threshold must be a number from 0 to 1, not {threshold!r}.")


def _allowed(intents: Iterable[str], labels: Labels) -> tuple[int, ...]:
    """A class such as `a#b` is allowed by its name, or if both `a` and `b` are."""
    names = {intents} if isinstance(intents, str) else set(map(str, intents))
    if not labels.intents:
        raise UserError("The model has no intents, so none can be allowed.")
    if not names:
        raise UserError("The list of allowed intents is empty. Leave it out to allow all.")
    classes = labels.intent_sets
    named = {frozenset(split_intents(name)): name for name in sorted(names)}
    ids = tuple(index for each, index in classes.items() if each in named or each <= names)
    parts = {part for each, index in classes.items() if each <= names for part in each}
    for each, name in named.items():
        if each not in classes and name not in parts:
            shown = name[:100]
            raise UserError(f"The model has no intent {shown!r}. {suggest(shown, labels.intents)}")
    return ids
