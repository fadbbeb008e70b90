"""What is measured of a model besides its scores."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

import icsl_jax
from icsl_jax import Utterance
from icsl_jax.data.record import means_out_of_scope
from icsl_jax.data.splits import by_split
from icsl_jax.inference.predictor import Predictor

Test = Callable[[], list[Utterance]]


def rejected(test: Test, model: Predictor, _: int) -> dict[str, float]:
    """The share rejected: of test, of its right answers, and of CLINC150's out-of-scope test."""
    gold = test()
    inside = model.predict(gold)
    right = [p for g, p in zip(gold, inside, strict=True) if set(g.intents) == set(p.intents)]
    answers = {"inside": inside, "right": right, "outside": model.predict(_out_of_scope())}
    return {name: float(np.mean([p.out_of_scope for p in answers[name]])) for name in answers}


@cache
def _out_of_scope() -> list[Utterance]:
    test = by_split(icsl_jax.read("clinc150"))["test"]
    return [each for each in test if means_out_of_scope(each.intent)]


def slot_confidence(
    test: Test, kinds: Sequence[str], model: Predictor, seed: int
) -> dict[str, float]:
    """The slots' mean confidence beside their precision: of all, or of the seed's own kind."""
    gold, rows, count = test(), [], 0
    for true, guess in zip(gold, model.predict(gold), strict=True):
        spans, found = (
            {
                (slot.start, slot.end, slot.kind): slot.confidence
                for slot in each.slots or ()
                if not kinds or slot.kind == kinds[seed]
            }
            for each in (true, guess)
        )
        rows += [(confidence, span in spans) for span, confidence in found.items()]
        count += len(spans)
    confidence, precision = np.mean(rows or [(0, 0)], axis=0).tolist()
    f1 = 2 * precision * len(rows) / (len(rows) + count)
    return {"confidence": confidence, "precision": precision, "f1": f1}
