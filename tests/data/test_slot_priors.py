"""Doubting slots that are unlike train's, and hiding values in training."""

from itertools import product

import numpy as np
import pytest
from scipy.special import log_softmax

from icsl_jax import Utterance
from icsl_jax.data.alignment import SpecialIds
from icsl_jax.data.examples import Examples, with_masked_values
from icsl_jax.data.labels import Labels
from icsl_jax.data.slot_priors import SlotPriors
from icsl_jax.inference.viterbi import Viterbi
from tests.tiny import marked

TRAIN = [
    *[marked("wake at [7](time)", "alarm")] * 3,
    *[marked("[Oslo](city) to [Lima](city)", "fly")] * 3,
    Utterance("hi", "greet"),
]
PRIORS = SlotPriors.count(TRAIN, Labels.from_data(TRAIN, "joined"), 5.0)


def test_it_counts_what_train_shows():
    assert (PRIORS.by_intent, PRIORS.single) == ({"alarm": ["time"], "fly": ["city"]}, ["time"])
    assert SlotPriors.count(TRAIN, PRIORS.labels, 0.0) is None


@pytest.mark.parametrize(
    ("intents", "city", "time"),
    [([1, 0, 0], -5, 0), ([0, 0, 1], 0, 0), ([0.5, 0.5, 0], np.log(0.5034), np.log(0.5034))],
)
def test_a_type_is_doubted_as_far_as_its_intents_are(intents, city, time):
    tags = PRIORS.given(np.log(np.array(intents) + 1e-12), np.full((1, 5), np.log(0.2)))[0]
    np.testing.assert_allclose(tags, log_softmax([0, city, city, time, time]), atol=1e-3)


def test_the_beam_finds_the_best_path_with_repeats_doubted_by_brute_force():
    rng, changed = np.random.default_rng(0), 0
    paths = [
        path
        for path in product(range(5), repeat=4)
        if all(b % 2 or not b or b - a in (0, 1) for a, b in zip((0, *path), path, strict=False))
    ]
    for _ in range(50):
        scores, moves = rng.normal(0, 2, (4, 5)), rng.normal(0, 1, (6, 6))

        def total(path, scores=scores, moves=moves):
            repeats = max(0, path.count(3) - 1)
            return scores[range(4), path].sum() + moves[(5, *path), (*path, 5)].sum() - 5 * repeats

        viterbi = Viterbi(moves)
        free = viterbi.best_valid_path(scores)
        found = viterbi.with_repeats_doubted(scores, free, PRIORS.repeat_penalties)
        assert tuple(found) == max(paths, key=total)
        changed += tuple(found) != tuple(free)
    assert changed > 5


def test_only_words_in_slots_are_masked():
    tags = np.tile([-1, 0, 1, 2], 500)
    examples = Examples(np.full(2000, 9), tags, np.array([2000]), np.array([0]))
    is_masked = with_masked_values(examples, 0.2, SpecialIds(mask=4)).ids == 4
    assert is_masked[tags > 0].mean() == pytest.approx(0.2, abs=0.04)
    assert not is_masked[tags <= 0].any() and (examples.ids == 9).all()
