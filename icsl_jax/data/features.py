"""A method's own inputs to the heads and the loss, which its `features` hook gives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from icsl_jax.config.method_file import MethodFile
from icsl_jax.data.bio import Span
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError, describe_failure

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


class FeatureReader:
    def __init__(self, method: MethodFile, hook: Callable[[Utterance], Any]) -> None:
        self._method, self._hook = method, hook
        try:
            self.blank = self._read(Utterance("a"), [(0, 1)])
        except ValueError as error:
            raise method.mistake(
                f"features failed on a plain text: {error}. A text may come with no fields, so "
                "give each a default, as in utterance.extra.get(NAME, DEFAULT)."
            ) from None
        self._kinds = self.blank.kinds()

    def __call__(self, utterance: Utterance, words: Sequence[Span]) -> Features:
        try:
            found = self._read(utterance, words)
            if found.kinds() != self._kinds:
                raise ValueError(
                    f"it gives {found.kinds()}, but {self._kinds} for a text with no "
                    "fields. Give the same names, shapes and types for all"
                )
        except ValueError as error:
            # The server sends this to its client, so it names no folder.
            place = utterance.place if utterance.file else repr(utterance.text[:60])
            name = self._method.path.name
            raise UserError(f"{place}: features, in {name}, failed on it: {error}.") from None
        return found

    def _read(self, utterance: Utterance, words: Sequence[Span]) -> Features:
        # Without its labels, which prediction lacks.
        text, found = utterance.text, Features({}, {})
        seen = Utterance(text, words=tuple(text[a:b] for a, b in words), extra=utterance.extra)
        try:
            given = self._hook(seen)
        except Exception as error:
            raise ValueError(describe_failure(error, self._method.path.absolute())) from None
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise ValueError(f"it must return a dict of arrays, not {given!r:.60}")
        for name, value in given.items():
            if not isinstance(value, PerWord):
                found.of_utterance[name] = _array(name, value)
            elif (array := _array(name, value.values)).shape[:1] == (len(words),):
                found.of_words[name] = array
            else:
                raise ValueError(f"{name} has the shape {array.shape} for {len(words)} words")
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
