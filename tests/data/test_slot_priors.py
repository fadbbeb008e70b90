"""Penalising slots that are unlike train's, and hiding values in training."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy.special import log_softmax
from tokenizers import Tokenizer, processors

from icsl_jax import Utterance
from icsl_jax.config.settings import make_settings
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.examples import labelled_examples
from icsl_jax.data.slot_priors import SlotPriors
from icsl_jax.data.words import Splitting
from icsl_jax.inference.decoding import LogProbs
from icsl_jax.inference.viterbi import Viterbi
from icsl_jax.parts import slot_augmentation, slot_priors
from tests.starts import start_of
from tests.tiny import marked

TRAIN = [
    *[marked("wake at [7](time)", "alarm")] * 3,
    *[marked("[Oslo](city) to [Lima](city)", "fly")] * 3,
    Utterance("hi", "greet"),
]


def counted(train, penalty):
    config = make_settings({"model.slot_prior_penalty": penalty})
    return slot_priors.prepare(start_of(train), config).slot_priors


PRIORS = counted(TRAIN, 5.0)


def test_it_counts_what_train_shows():
    assert (PRIORS.by_intent, PRIORS.single) == ({"alarm": ["time"], "fly": ["city"]}, ["time"])
    assert counted(TRAIN, 0.0) is None


@pytest.mark.parametrize(
    ("intents", "city", "time"),
    [([1, 0, 0], -5, 0), ([0, 0, 1], 0, 0), ([0.5, 0.5, 0], np.log(0.5034), np.log(0.5034))],
)
def test_a_type_is_penalised_as_far_as_its_intents_are(intents, city, time):
    tags = PRIORS.given(np.log(np.array(intents) + 1e-12), np.full((1, 5), np.log(0.2)))[0]
    np.testing.assert_allclose(tags, log_softmax([0, city, city, time, time]), atol=1e-3)


def test_the_beam_finds_the_best_path_with_repeats_penalised_by_brute_force():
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
        found = viterbi.with_repeats_penalised(scores, free, PRIORS.repeat_penalties)
        assert tuple(found) == max(paths, key=total)
        changed += tuple(found) != tuple(free)
    assert changed > 5


@pytest.mark.parametrize(("max_length", "spells"), [(96, False), (12, False), (96, True)])
def test_whole_words_of_slots_are_masked_and_nothing_else(one_layer, max_length, spells):
    tokenizer = Tokenizer.from_file(f"{one_layer}/tokenizer.json")
    if spells:  # That system has no special tokens.
        tokenizer.post_processor = processors.Sequence([])
    aligner = Aligner(tokenizer, Splitting("spaces"), max_length, spells)
    line = marked("fly to [oslo abc](city) now now now now to [lima](city) now [xy](city)", "fly")
    examples = labelled_examples([line] * 500, aligner, PRIORS.labels)
    config, rng = make_settings({"train.masked_values": 0.2}), np.random.default_rng(0)
    annotate = partial(slot_augmentation.annotate, rng=rng, config=config)
    masked = labelled_examples([line] * 500, aligner, PRIORS.labels, annotate=annotate)
    is_masked = masked.ids == aligner.special_ids.mask
    assert is_masked[examples.tags > 0].mean() == pytest.approx(0.2, abs=0.03)
    hidden = {tokenizer.id_to_token(each) for each in examples.ids[is_masked]}
    assert hidden == {"oslo", "a", "##b", "##c", "lima", "x", "##y"}
    continues = np.isin(examples.ids, [tokenizer.token_to_id(f"##{each}") for each in "bcy"])
    assert (is_masked == np.roll(is_masked, 1))[continues].all()
    if spells:
        assert not masked.spellings[is_masked].any() and examples.spellings[is_masked].any()


@pytest.mark.parametrize("crf", [None, Viterbi(np.zeros((6, 6)))])
def test_a_repeat_is_penalised_under_any_head(crf):
    tags = log_softmax([[0, 0, 0, 9, 0], [2, 0, 0, 3, 0]], axis=1)
    decoded = [
        LogProbs.of([], np.log([0.98, 0.01, 0.01]), tags, crf, None, p) for p in (None, PRIORS)
    ]
    assert [each.path.tolist() for each in decoded] == [[3, 3], [3, 0]]


def test_an_ensemble_penalises_what_no_member_has_seen():
    other = [*TRAIN, marked("[7](time) or [8](time) to [Oslo](city)", "fly")]
    both = SlotPriors.combined([PRIORS, counted(other, 4.0), None])
    assert (both.penalty, both.single, both.by_intent["fly"]) == (3.0, [], ["city", "time"])
    assert SlotPriors.combined([PRIORS] * 3) == PRIORS
