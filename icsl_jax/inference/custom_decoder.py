"""A method's `decode` hook. Its spans become tags again, so all that follows is the same."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from icsl_jax.config.keys import Settings
from icsl_jax.inference.decoding import LogProbs, runs
from icsl_jax.inference.viterbi import Viterbi
from icsl_jax.model.spec import NetworkSpec
from icsl_jax.recipe import Hook

WordSpan = tuple[int, int, str, float]
"""A slot's first and last word, its type, and its probability."""
_LEAST_PROBABILITY = 1e-9
_OUTSIDE = 0.99
"""The probability of O on a word in no span, for an ensemble or a student to weigh."""
_WIDEST_GAP = 100.0
"""Between two intents' scores. A ruled-out intent must leave the loss on dev finite."""


class UtteranceOutput(NamedTuple):
    """The model's output for one utterance. An axis of tokens has only those that start a word."""

    intents: Float[np.ndarray, " intents"]
    tags: Float[np.ndarray, "words tags"]
    transitions: Float[np.ndarray, "tags+1 tags+1"] | None
    extra: dict[str, np.ndarray]


def default_decode(
    output: UtteranceOutput, words: Sequence[str], spec: NetworkSpec, config: Settings
) -> tuple[np.ndarray, list[WordSpan]]:
    """The intents' scores as they are, and the spans of the likeliest valid tags."""
    crf = None if output.transitions is None else Viterbi(output.transitions)
    tags = output.tags - np.logaddexp.reduce(output.tags, axis=1, keepdims=True)
    found = LogProbs.of([], output.intents, tags, crf)
    chosen = np.exp(found.tags[np.arange(len(words)), found.path])
    return output.intents, [
        (first, last, spec.labels.slots[index], min(1.0, float(chosen[first : last + 1].min())))
        for first, last, index in runs(found.path)
    ]


class CustomDecoder:
    def __init__(self, hook: Hook, spec: NetworkSpec, token_axes: Mapping[str, int]) -> None:
        """`token_axes` says how many each further output has, or 0 if it is by utterance."""
        self._hook, self._spec, self._token_axes = hook, spec, token_axes
        self._types = {name: index for index, name in enumerate(spec.labels.slots)}

    def __call__(
        self, intents: np.ndarray, rest: Any, place: tuple[int, int, list[int]], words: list[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Log-probabilities for the window in this row and segment, with words at these columns."""
        (tags, transitions, extra), (row, segment, columns) = rest, place
        if not words:  # One long word can fill a window.
            return intents[row, segment], tags[row, :0]
        own = {
            name: extra[name][row][np.ix_(*[columns] * axes) if axes else segment].copy()
            for name, axes in self._token_axes.items()
        }
        output = UtteranceOutput(intents[row, segment].copy(), tags[row, columns], transitions, own)
        with self._hook.running():
            match self._hook(output, words, self._spec):
                case (scores, list() | tuple() as spans):
                    return self._intents(scores), self._tags(spans, len(words))
                case other:
                    raise self._hook.mistake(
                        "decode must return the intents' scores and a list of spans, not "
                        f"{other!r:.60}."
                    )

    def _intents(self, given: Any) -> np.ndarray:
        scores, count = np.asarray(given), self._spec.num_intents
        if scores.shape != (count,) or scores.dtype.kind not in "fi" or not scores.max() > -np.inf:
            raise self._hook.mistake(
                f"decode must return a score for each of the {count} intents first, such as "
                f"output.intents, not {given!r:.60}."
            )
        scores = np.maximum(scores, scores.max() - _WIDEST_GAP).astype(np.float32)
        return self._spec.labels.kind.from_logits(scores)

    def _tags(self, spans: Sequence[Any], words: int) -> Float[np.ndarray, "words tags"]:
        for span in spans:
            if not self._is_span(span, words):
                raise self._hook.mistake(
                    f"decode gave the span {span!r:.80} for {words} words. Give its first and last "
                    "word, counted from 0, a type from spec.labels.slots, and a probability."
                )
        for first, second in pairwise(sorted(map(tuple, spans))):
            if second[0] <= first[1]:
                raise self._hook.mistake(f"decode gave {first} and {second}, which overlap.")
        path, chosen = np.zeros(words, int), np.full(words, _OUTSIDE)
        for first, last, kind, probability in spans:
            path[first], path[first + 1 : last + 1] = (2 * self._types[kind] + n for n in (1, 2))
            chosen[first : last + 1] = probability
        chosen = chosen.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        # The others share what is left, but stay below the chosen tag however unsure it is.
        others = np.minimum((1 - chosen) / max(1, self._spec.num_tags - 1), chosen / 2)
        is_chosen = path[:, None] == np.arange(self._spec.num_tags)
        return np.log(np.where(is_chosen, chosen[:, None], others[:, None])).astype(np.float32)

    def _is_span(self, span: Any, words: int) -> bool:
        match span:
            case (Integral() as first, Integral() as last, str(kind), Real() as probability):
                is_inside = 0 <= int(first) <= int(last) < words
                return is_inside and kind in self._types and 0 <= float(probability) <= 1 + 1e-4
        return False
