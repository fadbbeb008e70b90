"""What is measured of a model besides its scores."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from random import Random

import numpy as np

import icsl_jax
from icsl_jax import Utterance
from icsl_jax.data import background
from icsl_jax.data.augmentation import edit
from icsl_jax.data.loading import read_label_sets
from icsl_jax.data.perturbation import mistyped
from icsl_jax.data.record import means_out_of_scope, plain
from icsl_jax.data.splits import by_split
from icsl_jax.inference.predictor import Predictor

Test = Callable[[], list[Utterance]]
_CHANGED_LINES = 700


def rejected(test: Test, model: Predictor, _: int) -> dict[str, float]:
    """The share rejected: of test, of its right answers, and of CLINC150's out-of-scope test.

    Each kind of change to test has the further share of right answers that it gets rejected.
    """
    gold, rng = test(), Random(0)
    found = {"inside": _rejected(model.predict(gold)), "right": _of_right(model, gold)}
    found["outside"] = _rejected(model.predict(_out_of_scope()))
    some = rng.sample(gold, min(len(gold), _CHANGED_LINES))
    for kind, change in {"polite": _polite, "typos": mistyped, "values": _new_values}.items():
        if lines := [each for each in some if each.slots or kind != "values"]:
            changed = [change(each, rng) for each in lines]
            found[kind] = _of_right(model, changed) - _of_right(model, lines)
    return found


def _rejected(answers: Sequence[Utterance]) -> float:
    return float(np.mean([each.out_of_scope for each in answers] or 0))


def _of_right(model: Predictor, gold: Sequence[Utterance]) -> float:
    pairs = zip(gold, model.predict([each.text for each in gold]), strict=True)
    return _rejected([p for g, p in pairs if set(g.intents) == set(p.intents)])


def _polite(line: Utterance, rng: Random) -> Utterance:
    opening, closing = (_listed(rng, name) for name in ("opening", "closing"))
    return Utterance(f"{opening} {line.text} {closing}", line.intent)


def _new_values(line: Utterance, rng: Random) -> Utterance:
    """One slot gets other digits, or a name."""
    slot = rng.choice(line.slots)
    value, count = re.subn(r"\d", lambda _: rng.choice("0123456789"), slot.value)
    name = _listed(rng, rng.choice(("first_name", "surname", "city_name")))
    return edit(line, [(slot.start, slot.end, value if count else name)])


def _listed(rng: Random, name: str) -> str:
    return rng.choice(_unseen_lists()[name])


@cache
def _unseen_lists() -> dict[str, list[str]]:
    """The corpus's, without the phrases and names that rejection is fitted on."""
    corpus = Path(__file__).parents[1] / "corpus"
    (domain, *_) = read_label_sets(f"{corpus / 'values'},{corpus / 'everyday/banking_1.templates'}")
    seen = set(map(plain, (*background.openings(), *background.closings(), *background.names())))
    return {
        name: [each for each in values if "{" not in each and plain(each) not in seen]
        for name, values in domain.lists.items()
    }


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
