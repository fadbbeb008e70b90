"""How unlike the training data a text is, and how likely it is then to be in scope."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.confidence.calibration import Calibration, rounded
from icsl_jax.data.intents import Choice
from icsl_jax.data.labels import Labels

SIGNALS = ("head", "similarity", "distance", "nonsense", "examples", "zero_shot", "intercept")
"""docs/out-of-scope.md describes each."""
Novelty = Float[np.ndarray, " texts"]
"""Higher is further out of scope. The rule's is the log-odds against."""
_TINY, _LARGEST_SCORE = 1e-6, 100
_MOST_PAIRS = 2**19
"""Of a text and a centre, at a time."""


class Encoded(NamedTuple):
    """What the network makes of some texts."""

    states: Float[np.ndarray, "texts hidden"]
    log_lengths: Float[np.ndarray, " texts"]
    scores: Float[np.ndarray, "texts outputs"]

    def part(self, chosen: slice | np.ndarray) -> "Encoded":
        return Encoded(*(each[chosen] for each in self))


class Detector(Protocol):
    def novelty(self, texts: Encoded) -> Novelty: ...

    def arrays(self) -> dict[str, np.ndarray]:
        """What the model stores of it."""


@dataclass(frozen=True, eq=False)
class Scope:
    """The rule: a logistic regression on `SIGNALS`, with what it takes to measure them."""

    origin: Float[np.ndarray, " hidden"]
    whitening: Float[np.ndarray, "hidden hidden"]
    """A row for each new axis. It shrinks the directions in which one request's wordings differ."""
    centres: Float[np.ndarray, "centres hidden"]
    """Each intent's mean, after whitening."""
    examples: Float[np.ndarray, " centres"]
    nonsense: Float[np.ndarray, " hidden+1"]
    """A linear classifier's weights, and then its bias."""
    intents: Int[np.ndarray, " intents"]
    """The head's outputs that are intents in scope."""
    usual: Float[np.ndarray, " signals"]
    """Each signal is measured from this, in its `units`, so that one rule suits every model."""
    units: Float[np.ndarray, " signals"]
    weights: Float[np.ndarray, " signals"]

    def arrays(self) -> dict[str, np.ndarray]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def novelty(self, texts: Encoded) -> Novelty:
        blocks = in_blocks(texts, len(self.centres))
        return -np.concatenate([np.vecdot(self.signals(each), self.weights) for each in blocks])

    def signals(self, texts: Encoded) -> Float[np.ndarray, "texts signals"]:
        # A matrix product would wake BLAS's threads, which then spin on the encoder's cores.
        points = np.vecdot((texts.states - self.origin)[:, None], self.whitening)
        directions = points / norms(points)[:, None]
        cosines = np.vecdot(directions[:, None], self.centres) / norms(self.centres)
        nearest = cosines.argmax(1)
        scores = texts.scores[:, self.intents].clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        found = (
            scores.max(1) - scores.mean(1),
            cosines.max(1),
            np.log(norms(points - self.centres[nearest])),
            np.maximum(np.vecdot(directions, self.nonsense[:-1]) + self.nonsense[-1], 0) ** 2,
            np.log1p(self.examples[nearest]),
            (self.examples[nearest] == 0) * math.log(len(self.intents)),
            np.ones(len(points)),
        )
        return (np.column_stack(found) - self.usual) / self.units


@dataclass(frozen=True, eq=False)
class CustomScope:
    """A method's `in_scope_score` in place of the rule."""

    unit: Float[np.ndarray, " 1"]
    """What it is divided by, so that it spreads about as far as log-odds do."""
    score: Callable[[np.ndarray], float] | None = None
    """Of an utterance's features, once the method's file has been run."""

    def arrays(self) -> dict[str, np.ndarray]:
        return {"unit": self.unit}

    def novelty(self, texts: Encoded) -> Novelty:
        assert self.score
        return -np.array([self.score(each) for each in texts.states]) / float(self.unit[0])


def in_scope_confidence(
    choice: Choice, novelty: float | None, labels: Labels, calibration: Calibration
) -> float:
    """That the text is like train, and has an intent that is allowed and means no rejection."""
    if novelty is None:
        # Not rounded: a threshold on the top probability may lie closer to 1 than 4 digits tell.
        is_rejected = len(choice.chosen) == 1 and choice.chosen[0] in labels.out_of_scope_ids
        return 0.0 if is_rejected else choice.top
    fitting = labels.kind.probability_in_scope(choice, labels.out_of_scope_ids)
    return rounded(calibration.of_novelty(novelty) * fitting)


def in_blocks(texts: Encoded, centres: int) -> Iterator[Encoded]:
    """So that memory does not grow with texts times intents."""
    step = math.ceil(_MOST_PAIRS / centres)
    return (texts.part(slice(at, at + step)) for at in range(0, len(texts.states), step))


def norms(rows: Float[np.ndarray, "n hidden"]) -> Float[np.ndarray, " n"]:
    found: np.ndarray = np.sqrt(np.vecdot(rows, rows)) + _TINY
    return found
