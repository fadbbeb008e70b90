import numpy as np

import icsl_jax
from icsl_jax.config.keys import SlotPriorSettings
from icsl_jax.inference.viterbi import Viterbi, best_valid_path
from icsl_jax.parts.slot_priors import transition_scores
from tests import commands, tiny
from tests.starts import start_of

OUT, B_A, I_A, B_B, I_B, B_C, I_C, EDGE = range(8)
PATHS = [[OUT, B_A, I_A, OUT, B_B]] * 10 + [[B_C, OUT]] * 3
SMOOTHING = SlotPriorSettings.smoothing


def test_a_pair_scores_by_how_often_it_and_its_kind_are_seen():
    scores = transition_scores(PATHS, 7, SMOOTHING)
    assert scores[B_A, I_A] > 0 > scores[B_A, OUT]
    assert scores[B_B, EDGE] > 0 > scores[I_A, EDGE]
    # Neither was seen. Other types go on with `I-`, and none starts again.
    assert scores[B_C, I_C] > 0 > scores[B_C, B_C]
    assert np.isfinite(transition_scores([], 1, SMOOTHING)).all()


def test_they_join_a_value_that_the_network_would_split():
    unsure = np.log(np.full((2, 7), 1e-3))
    unsure[0, B_A], unsure[1, [B_A, I_A]] = 0, np.log([0.6, 0.4])
    assert best_valid_path(unsure).tolist() == [B_A, B_A]
    assert Viterbi(transition_scores(PATHS, 7, SMOOTHING)).best_valid_path(unsure).tolist() == [
        B_A,
        I_A,
    ]


def test_they_leave_training_as_it_is_and_reach_the_model(exact_config, exact_run, data, tmp_path):
    icsl_jax.train(exact_config | {"model.slot_head": "bigram"}, tmp_path)
    np.testing.assert_allclose(commands.losses(tmp_path), commands.losses(exact_run), rtol=1e-5)
    model = icsl_jax.load(tmp_path)
    paths = map(start_of(train := tiny.utterances(90)).tags, train)
    expected = transition_scores(paths, model.spec.network.num_tags, SMOOTHING)
    np.testing.assert_array_equal(model._runner.transitions, expected)
