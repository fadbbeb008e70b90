"""The scores that a method's `metrics` hook adds."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from icsl_jax.config.keys import Settings
from icsl_jax.config.method_file import Method
from icsl_jax.config.settings import choices_of
from icsl_jax.data.record import Utterance
from icsl_jax.data.splits import Splits
from icsl_jax.errors import UserError, suggest
from icsl_jax.metrics.scores import Scores, Tally, compute_scores, is_custom
from icsl_jax.recipe import Hook, Recipe, merged

GROUPS = 50
"""Of utterances, each of which is left out in turn."""


@dataclass(frozen=True)
class CustomScores:
    recipe: Recipe

    @classmethod
    def of(cls, method: Method | None, settings: Settings) -> "CustomScores":
        return cls(Recipe.of(method.parts if method else (), settings))

    def __call__(self, gold: Sequence[Utterance], predicted: Sequence[Utterance]) -> Scores:
        hooks = self.recipe.hooks("metrics") if gold else ()
        return merged(((h, _checked(h, h(list(gold), list(predicted)))) for h in hooks), "numbers")

    def with_usual(self, gold: Sequence[Utterance], predicted: Sequence[Utterance]) -> Scores:
        return compute_scores(gold, predicted) | self(gold, predicted)

    def trial(self, splits: Splits) -> Scores:
        """Of made-up predictions, a third of them wrong, to learn the names before training."""
        gold, predicted = splits.dev or splits.train[:1000], []
        for number, true in enumerate(gold):
            intent = true.intent if number % 3 else gold[number - 1].intent
            slots = [replace(s, confidence=0.9) for s in true.slots or () if number % 3]
            guess = replace(true, intent=intent, slots=tuple(slots), out_of_scope=False)
            predicted.append(replace(guess, confidence=0.9, in_scope_confidence=0.9))
        return self(gold, predicted)

    def check(self, splits: Splits) -> Scores:
        """That the hook works, and that `train.keep` names something. Gives the trial's scores."""
        scores = self.trial(splits)
        names, keep = [*choices_of("train.keep"), *scores], self.recipe.config.train.keep
        if keep not in names:
            raise UserError(f"train.keep cannot be {keep!r}. {suggest(keep, names)}")
        return scores

    def tallies(
        self, gold: Sequence[Utterance], predicted: Sequence[Utterance]
    ) -> dict[str, Tally]:
        """For each group: the score plus that group's influence on it, and 1.

        The paired test needs a score as a mean of parts, which the jackknife makes of any.
        """
        whole, count = self(gold, predicted), min(GROUPS, len(gold))
        groups = np.random.default_rng(0).permutation(len(gold)) % count
        without = [
            self(*(list(compress(side, groups != group)) for side in (gold, predicted)))
            for group in range(count if whole else 0)
        ]
        found = {}
        for name, score in whole.items():
            found[name] = np.zeros((count, 2))
            if score is not None:
                rest = np.array([score if s.get(name) is None else s[name] for s in without])
                found[name][:, 0], found[name][:, 1] = score + (count - 1) * (rest.mean() - rest), 1
        return found


def _checked(hook: Hook, given: Any) -> Scores:
    scores: Scores = {}
    for name, value in merged([(hook, given)], "numbers").items():
        is_name = re.fullmatch(r"\w[\w@.-]{0,49}", name)
        if not is_name or not is_custom(name) or name in choices_of("train.keep"):
            raise hook.mistake(
                f"metrics cannot give a score called {name!r:.60}. Use up to 50 letters, "
                "digits and any of _-.@, and no name that is built in or ends in _loss."
            )
        with hook.running():
            scores[name] = float(value) if value is not None and math.isfinite(value) else None
    return scores
