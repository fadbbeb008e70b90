"""A method's further inputs to the model, which its `features` and `context` hooks give."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from icsl_jax.data.bio import Span
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError
from icsl_jax.recipe import Hook, merged

Input = TypeVar("Input")
_TYPES = {"b": np.bool_, "i": np.int32, "u": np.int32, "f": np.float32}


class PerWord(NamedTuple):
    """Marks a feature whose first axis has a value for each word."""

    values: ArrayLike


class Features(NamedTuple):
    of_utterance: dict[str, np.ndarray]
    of_words: dict[str, np.ndarray]

    def between(self, first: int, end: int) -> "Features":
        return self._replace(of_words={k: v[first:end] for k, v in self.of_words.items()})

    def kinds(self) -> dict[str, str]:
        """What must be the same for every utterance, as a message gives it."""
        return {
            **{name: f"{a.dtype} {a.shape}" for name, a in self.of_utterance.items()},
            **{name: f"{a.dtype} {a.shape[1:]} a word" for name, a in self.of_words.items()},
        }


class FieldReader(Generic[Input]):
    """Calls a hook on an utterance as prediction has it: with its fields, and no labels."""

    def __init__(self, hook: Hook, read: Callable[[Utterance], Input]) -> None:
        self._hook, self._read = hook, read
        try:
            read(Utterance("a", words=("a",)))
        except UserError as error:
            raise UserError(
                f"{error}. It failed on a plain text. A text may come with no fields, so give each "
                "a default, as in utterance.extra.get(NAME, DEFAULT)."
            ) from None

    def __call__(self, utterance: Utterance, words: Sequence[Span]) -> Input:
        text, path = utterance.text, self._hook.part.path
        seen = Utterance(text, words=tuple(text[a:b] for a, b in words), extra=utterance.extra)
        try:
            return self._read(seen)
        except UserError as error:
            # The server sends this to its client, so it names no folder.
            place = utterance.place if utterance.file else repr(text[:60])
            cause = str(error).removeprefix(f"{path}: ").removeprefix(f"{self._hook.name} failed: ")
            raise UserError(
                f"{place}: {self._hook.name}, in {path.name}, failed on it: {cause}."
            ) from None


def context_reader(hooks: Sequence[Hook]) -> Callable[[Utterance, Sequence[Span]], str]:
    def read(hook: Hook, utterance: Utterance) -> str:
        if not isinstance(text := hook(utterance), str):
            raise hook.mistake(f"context must return a text, not {text!r:.60}")
        return text

    readers = [FieldReader(hook, partial(read, hook)) for hook in hooks]
    return lambda *given: " ".join(reader(*given) for reader in readers)


def feature_reader(
    hooks: Sequence[Hook], spec: object
) -> Callable[[Utterance, Sequence[Span]], Features]:
    kinds: dict[Hook, dict[str, str]] = {}

    def read(hook: Hook, utterance: Utterance) -> Features:
        given = hook(utterance, spec)
        try:
            found = _as_arrays(given, len(utterance.words or ()))
            if found.kinds() != kinds.setdefault(hook, found.kinds()):
                raise ValueError(
                    f"it gives {found.kinds()}, but {kinds[hook]} for a text with no fields. Give "
                    "the same names, shapes and types for all"
                )
        except ValueError as error:
            raise hook.mistake(str(error)) from None
        return found

    def read_all(utterance: Utterance, words: Sequence[Span]) -> Features:
        sides = zip(*(reader(utterance, words) for reader in readers), strict=True)
        return Features(*(reduce(or_, side) for side in sides))

    readers = [FieldReader(hook, partial(read, hook)) for hook in hooks]
    merged(kinds.items(), "arrays")
    return read_all


def _as_arrays(given: Any, words: int) -> Features:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise ValueError(f"it must return a dict of arrays, not {given!r:.60}")
    found = Features({}, {})
    for name, value in given.items():
        if not isinstance(value, PerWord):
            found.of_utterance[name] = _array(name, value)
        elif (array := _array(name, value.values)).shape[:1] == (words,):
            found.of_words[name] = array
        else:
            raise ValueError(f"{name} has the shape {array.shape} for {words} words")
    return found


def _array(name: str, value: Any) -> np.ndarray:
    given = np.asarray(value)
    if given.dtype.kind not in _TYPES:
        raise ValueError(f"{name} must be numbers or Booleans, not {value!r:.60}")
    with np.errstate(over="ignore"):
        array: np.ndarray = given.astype(_TYPES[given.dtype.kind])
    if not (np.isfinite(array) if given.dtype.kind == "f" else array == given).all():
        raise ValueError(f"{name} has a value that is NaN, or too large for 32 bits")
    return array
